//! Extracts the text of the bound fields from one JSON record.

use std::{borrow::Cow, collections::BTreeSet, error::Error, fmt};

use foldhash::HashMap;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{
    binding::{JsonBinding, MessagePart},
    record_template::{Member, RecordTemplate},
};

/// The maximum number of unmapped field names that are collected.
const MAX_UNMAPPED_FIELDS: usize = 20;

/// The value of a field in one record.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum FieldValue<'a> {
    Absent,
    Null,
    /// The content of a string, or the JSON of any other value.
    Text(Cow<'a, str>),
}

impl FieldValue<'_> {
    #[inline]
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Absent | Self::Null => None,
        }
    }
}

/// The reason why a record cannot be converted to a row.
#[derive(Debug)]
pub enum RecordError {
    /// The line is not valid in the file's encoding.
    InvalidEncoding,
    /// The line is not a serialized message.
    InvalidMessage(Box<dyn Error>),
    /// The record is not JSON, or not an object.
    InvalidJson(serde_json::Error),
    /// The field of this name has two different values, or a string with an unpaired surrogate.
    InvalidField(String),
    /// The record has none of the bound fields.
    NoBoundField,
}

impl fmt::Display for RecordError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InvalidEncoding => formatter.write_str("the record is not valid Unicode"),
            Self::InvalidMessage(error) => write!(formatter, "the record is not a message with its metadata: {error}"),
            Self::InvalidJson(error) => {
                // A record is one line, so the parser's line number could be mistaken for the file's.
                let description = error.to_string().replace("line 1 ", "");
                write!(formatter, "the record is not a JSON object ({description})")
            }
            Self::InvalidField(name) => {
                write!(formatter, "the record has a duplicate key {name}, or its value is not valid Unicode")
            }
            Self::NoBoundField => formatter.write_str("the record has no field for any column"),
        }
    }
}

/// Parses the records of one binding.
pub(super) struct RecordParser<'a> {
    binding: &'a JsonBinding,
    field_lookup: FieldLookup,
    /// The last record that needed a full parse.
    template: RecordTemplate,
}

/// Finds the bound field for a key, and collects the keys that have no bound field.
struct FieldLookup {
    indices_by_name: HashMap<String, usize>,
    /// Empty unless the binding ignores case.
    indices_by_lowercase_name: HashMap<String, usize>,
    /// The first [`MAX_UNMAPPED_FIELDS`] keys that name no bound field.
    unmapped_fields: BTreeSet<String>,
}

/// A JSON string, which is borrowed unless it has escapes.
#[derive(Deserialize)]
struct JsonString<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> RecordParser<'a> {
    pub fn new(binding: &'a JsonBinding) -> Self {
        let field_names = &binding.field_names;
        let indices_by_name = field_names.iter().cloned().zip(0..).collect();
        let indices_by_lowercase_name = if binding.is_automatic {
            field_names.iter().map(|name| name.to_lowercase()).zip(0..).collect()
        } else {
            HashMap::default()
        };

        let field_lookup = FieldLookup { indices_by_name, indices_by_lowercase_name, unmapped_fields: BTreeSet::new() };
        Self { binding, field_lookup, template: RecordTemplate::default() }
    }

    /// Returns the sorted names of up to [`MAX_UNMAPPED_FIELDS`] unmapped fields.
    pub fn into_unmapped_fields(self) -> Vec<String> {
        self.field_lookup.unmapped_fields.into_iter().collect()
    }

    /// Sets `values`, which has an element for each bound field, from the record `json`.
    pub fn parse_record<'m>(&mut self, json: &'m str, values: &mut [FieldValue<'m>]) -> Result<(), RecordError> {
        values.fill(FieldValue::Absent);
        let matches_template = self.template.match_record(json, |field_index, value, is_plain_string| {
            store_value(&mut values[field_index], value, is_plain_string)
        });
        if !matches_template {
            self.parse_without_template(json, values)?;
        }

        let has_no_bound_field = !values.is_empty() && values.iter().all(|value| matches!(value, FieldValue::Absent));
        if has_no_bound_field && !self.binding.parts.contains(&MessagePart::Data) {
            return Err(RecordError::NoBoundField);
        }
        Ok(())
    }

    /// Sets `values` by parsing all of `json`, which then becomes the template.
    fn parse_without_template<'m>(&mut self, json: &'m str, values: &mut [FieldValue<'m>]) -> Result<(), RecordError> {
        let members = self.parse_members(json).map_err(RecordError::InvalidJson)?;

        values.fill(FieldValue::Absent);
        for member in &members {
            if let Some(field_index) = member.field_index
                && !store_value(&mut values[field_index], member.value, false)
            {
                return Err(RecordError::InvalidField(self.binding.field_names[field_index].clone()));
            }
        }

        self.template.set_record(json, &members);
        Ok(())
    }

    /// Returns the members of the object `json`. If no field is bound, any JSON value is accepted and has no members.
    fn parse_members<'m>(&mut self, json: &'m str) -> serde_json::Result<Vec<Member<'m>>> {
        let mut deserializer = serde_json::Deserializer::from_str(json);

        let members = if self.binding.field_names.is_empty() {
            <&RawValue>::deserialize(&mut deserializer)?;
            Vec::new()
        } else {
            deserializer.deserialize_map(&mut self.field_lookup)?
        };

        deserializer.end()?;
        Ok(members)
    }
}

impl<'m> Visitor<'m> for &mut FieldLookup {
    type Value = Vec<Member<'m>>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'m>>(self, mut object: M) -> Result<Self::Value, M::Error> {
        let mut members = Vec::with_capacity(self.indices_by_name.len());

        while let Some((JsonString(key), value)) = object.next_entry::<JsonString<'m>, &RawValue>()? {
            let field_index = (self.indices_by_name.get(&*key))
                .or_else(|| self.indices_by_lowercase_name.get(&key.to_lowercase()))
                .copied();

            if field_index.is_none()
                && self.unmapped_fields.len() < MAX_UNMAPPED_FIELDS
                && !self.unmapped_fields.contains(&*key)
            {
                self.unmapped_fields.insert(key.into());
            }
            members.push(Member { value: value.get(), field_index });
        }
        Ok(members)
    }
}

/// Stores the value `json` in `slot`. Returns false if `slot` contains a different value, or the string is invalid
/// Unicode.
#[inline]
fn store_value<'m>(slot: &mut FieldValue<'m>, json: &'m str, is_plain_string: bool) -> bool {
    let value = match json.as_bytes() {
        _ if is_plain_string => FieldValue::Text(json[1..json.len() - 1].into()),
        b"null" => FieldValue::Null,
        [b'"', ..] => {
            let Ok(JsonString(text)) = serde_json::from_str(json) else { return false };
            FieldValue::Text(text)
        }
        _ => FieldValue::Text(json.into()),
    };

    if !matches!(slot, FieldValue::Absent) {
        return *slot == value;
    }
    *slot = value;
    true
}
