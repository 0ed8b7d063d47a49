//! Thrift values without a schema, so that fields which only newer servers define are preserved in a round trip.

use std::collections::BTreeMap;

use thrift::{
    ProtocolErrorKind, new_protocol_error,
    protocol::{
        TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol, TSetIdentifier,
        TStructIdentifier, TType,
    },
};

const MAX_NESTING_DEPTH: usize = 32;

/// A value of any Thrift type. The `into_` conversions return an empty value if the type does not match.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum ThriftValue {
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    /// The bits of an `f64`, stored as `u64` because `f64` does not implement `Eq`.
    Double(u64),
    /// A string or a binary value.
    Bytes(Vec<u8>),
    Struct(ThriftStruct),
    List {
        element_type: TType,
        elements: Vec<Self>,
    },
    Set {
        element_type: TType,
        elements: Vec<Self>,
    },
    Map {
        key_type: TType,
        value_type: TType,
        entries: Vec<(Self, Self)>,
    },
}

impl ThriftValue {
    /// An empty `list<string>`.
    pub(super) const EMPTY_STRING_LIST: Self = Self::List { element_type: TType::String, elements: Vec::new() };

    /// Creates a `list<string>`.
    pub(super) fn from_strings(strings: &[String]) -> Self {
        Self::List { element_type: TType::String, elements: strings.iter().map(Self::from).collect() }
    }

    /// Creates a list of structs.
    pub(super) fn from_structs(structs: impl IntoIterator<Item = ThriftStruct>) -> Self {
        Self::List { element_type: TType::Struct, elements: structs.into_iter().map(Self::Struct).collect() }
    }

    /// Converts a string, replacing invalid UTF-8.
    pub(super) fn into_string(self) -> String {
        if let Self::Bytes(bytes) = self { String::from_utf8_lossy(&bytes).into() } else { String::new() }
    }

    /// Converts a struct.
    pub(super) fn into_struct(self) -> ThriftStruct {
        if let Self::Struct(fields) = self { fields } else { ThriftStruct::default() }
    }

    /// Converts a list, applying `convert_element` to each element.
    pub(super) fn into_list<T>(self, convert_element: impl Fn(Self) -> T) -> Vec<T> {
        let Self::List { elements, .. } = self else {
            return Vec::new();
        };
        elements.into_iter().map(convert_element).collect()
    }

    /// Converts a `map<string, string>`.
    fn into_string_map(self) -> BTreeMap<String, String> {
        let Self::Map { entries, .. } = self else {
            return BTreeMap::new();
        };
        entries.into_iter().map(|(key, value)| (key.into_string(), value.into_string())).collect()
    }

    fn get_thrift_type(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I8(_) => TType::I08,
            Self::I16(_) => TType::I16,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Bytes(_) => TType::String,
            Self::Struct(_) => TType::Struct,
            Self::List { .. } => TType::List,
            Self::Set { .. } => TType::Set,
            Self::Map { .. } => TType::Map,
        }
    }

    /// Serializes the value to `output`.
    pub(super) fn write_to(&self, output: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Bool(value) => output.write_bool(*value),
            Self::I8(value) => output.write_i8(*value),
            Self::I16(value) => output.write_i16(*value),
            Self::I32(value) => output.write_i32(*value),
            Self::I64(value) => output.write_i64(*value),
            Self::Double(bits) => output.write_double(f64::from_bits(*bits)),
            Self::Bytes(bytes) => output.write_bytes(bytes),
            Self::Struct(fields) => fields.write_to(output),
            Self::List { element_type, elements } => {
                output.write_list_begin(&TListIdentifier::new(*element_type, elements.len() as i32))?;
                elements.iter().try_for_each(|element| element.write_to(output))
            }
            Self::Set { element_type, elements } => {
                output.write_set_begin(&TSetIdentifier::new(*element_type, elements.len() as i32))?;
                elements.iter().try_for_each(|element| element.write_to(output))
            }
            Self::Map { key_type, value_type, entries } => {
                output.write_map_begin(&TMapIdentifier::new(*key_type, *value_type, entries.len() as i32))?;
                for (key, value) in entries {
                    key.write_to(output)?;
                    value.write_to(output)?;
                }
                Ok(())
            }
        }
    }

    /// Deserializes a value of `thrift_type` from `input`.
    pub(super) fn read_from(input: &mut dyn TInputProtocol, thrift_type: TType) -> thrift::Result<Self> {
        read_value(input, thrift_type, 0)
    }
}

impl From<bool> for ThriftValue {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<&str> for ThriftValue {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<&String> for ThriftValue {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<ThriftStruct> for ThriftValue {
    fn from(fields: ThriftStruct) -> Self {
        Self::Struct(fields)
    }
}

impl From<&BTreeMap<String, String>> for ThriftValue {
    fn from(map: &BTreeMap<String, String>) -> Self {
        let entries = map.iter().map(|(key, value)| (key.into(), value.into())).collect();

        Self::Map { key_type: TType::String, value_type: TType::String, entries }
    }
}

/// The fields of a struct by id. The typed `take_` methods return an empty value for an absent or mistyped field.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct ThriftStruct(BTreeMap<i16, ThriftValue>);

impl ThriftStruct {
    /// Creates a struct whose only field, with id 1, is `value`.
    pub(super) fn from_single_field(value: impl Into<ThriftValue>) -> Self {
        Self::default().with_field(1, value)
    }

    /// Sets the field `id`.
    #[must_use]
    pub(super) fn with_field(mut self, id: i16, value: impl Into<ThriftValue>) -> Self {
        self.0.insert(id, value.into());
        self
    }

    /// Sets the field `id` unless it is already set.
    #[must_use]
    pub(super) fn with_default(mut self, id: i16, value: impl Into<ThriftValue>) -> Self {
        self.0.entry(id).or_insert_with(|| value.into());
        self
    }

    /// Returns the field `id`.
    pub(super) fn get_field(&self, id: i16) -> Option<&ThriftValue> {
        self.0.get(&id)
    }

    /// Returns the id and value of the field with the lowest id.
    pub(super) fn into_first_field(mut self) -> Option<(i16, ThriftValue)> {
        self.0.pop_first()
    }

    /// Removes and returns the field `id`.
    pub(super) fn take_field(&mut self, id: i16) -> Option<ThriftValue> {
        self.0.remove(&id)
    }

    /// Removes the field `id` and returns it as an `i32`.
    pub(super) fn take_i32(&mut self, id: i16) -> i32 {
        if let Some(ThriftValue::I32(value)) = self.take_field(id) { value } else { 0 }
    }

    /// Removes the field `id` and returns it as a string.
    pub(super) fn take_string(&mut self, id: i16) -> String {
        self.take_field(id).map(ThriftValue::into_string).unwrap_or_default()
    }

    /// Removes the field `id` and returns it as a struct.
    pub(super) fn take_struct(&mut self, id: i16) -> Self {
        self.take_field(id).map(ThriftValue::into_struct).unwrap_or_default()
    }

    /// Removes the field `id` and returns it as a list, applying `convert_element` to each element.
    pub(super) fn take_list<T>(&mut self, id: i16, convert_element: impl Fn(ThriftValue) -> T) -> Vec<T> {
        self.take_field(id).map(|list| list.into_list(convert_element)).unwrap_or_default()
    }

    /// Removes the field `id` and returns it as a map of strings.
    pub(super) fn take_string_map(&mut self, id: i16) -> BTreeMap<String, String> {
        self.take_field(id).map(ThriftValue::into_string_map).unwrap_or_default()
    }

    /// Serializes the struct to `output`.
    pub(super) fn write_to(&self, output: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        output.write_struct_begin(&TStructIdentifier::new(""))?;

        for (&id, value) in &self.0 {
            output.write_field_begin(&TFieldIdentifier::new("", value.get_thrift_type(), id))?;
            value.write_to(output)?;
            output.write_field_end()?;
        }

        output.write_field_stop()?;
        output.write_struct_end()
    }
}

/// Reads a value of `thrift_type` that is nested in `depth` containers.
fn read_value(input: &mut dyn TInputProtocol, thrift_type: TType, depth: usize) -> thrift::Result<ThriftValue> {
    if depth > MAX_NESTING_DEPTH {
        let description = format!("a value is nested more than {MAX_NESTING_DEPTH} levels deep");
        return Err(new_protocol_error(ProtocolErrorKind::DepthLimit, description));
    }

    Ok(match thrift_type {
        TType::Bool => ThriftValue::Bool(input.read_bool()?),
        TType::I08 => ThriftValue::I8(input.read_i8()?),
        TType::I16 => ThriftValue::I16(input.read_i16()?),
        TType::I32 => ThriftValue::I32(input.read_i32()?),
        TType::I64 => ThriftValue::I64(input.read_i64()?),
        TType::Double => ThriftValue::Double(input.read_double()?.to_bits()),
        TType::String => ThriftValue::Bytes(input.read_bytes()?),
        TType::Struct => read_struct(input, depth)?.into(),
        TType::List => {
            let TListIdentifier { element_type, size } = input.read_list_begin()?;
            ThriftValue::List { element_type, elements: read_elements(input, element_type, size, depth)? }
        }
        TType::Set => {
            let TSetIdentifier { element_type, size } = input.read_set_begin()?;
            ThriftValue::Set { element_type, elements: read_elements(input, element_type, size, depth)? }
        }
        TType::Map => read_map(input, depth)?,
        _ => {
            let description = format!("a value has the unsupported type {thrift_type}");
            return Err(new_protocol_error(ProtocolErrorKind::InvalidData, description));
        }
    })
}

fn read_struct(input: &mut dyn TInputProtocol, depth: usize) -> thrift::Result<ThriftStruct> {
    let mut fields = BTreeMap::new();

    input.read_struct_begin()?;
    while let field = input.read_field_begin()?
        && field.field_type != TType::Stop
    {
        fields.insert(field.id.unwrap_or_default(), read_value(input, field.field_type, depth + 1)?);
    }
    input.read_struct_end()?;

    Ok(ThriftStruct(fields))
}

fn read_elements(
    input: &mut dyn TInputProtocol,
    element_type: TType,
    element_count: i32,
    depth: usize,
) -> thrift::Result<Vec<ThriftValue>> {
    (0..element_count).map(|_| read_value(input, element_type, depth + 1)).collect()
}

fn read_map(input: &mut dyn TInputProtocol, depth: usize) -> thrift::Result<ThriftValue> {
    let header = input.read_map_begin()?;
    // The compact protocol omits the types of an empty map.
    let key_type = header.key_type.unwrap_or(TType::String);
    let value_type = header.value_type.unwrap_or(TType::String);

    let mut entries = Vec::new();
    for _ in 0..header.size {
        entries.push((read_value(input, key_type, depth + 1)?, read_value(input, value_type, depth + 1)?));
    }
    Ok(ThriftValue::Map { key_type, value_type, entries })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use thrift::protocol::{TBinaryInputProtocol, TBinaryOutputProtocol};

    use super::*;

    fn generate_values() -> impl Strategy<Value = ThriftValue> {
        let scalars = prop_oneof![
            any::<bool>().prop_map(ThriftValue::Bool),
            any::<i16>().prop_map(ThriftValue::I16),
            any::<i64>().prop_map(ThriftValue::I64),
            any::<u64>().prop_map(ThriftValue::Double),
            any::<Vec<u8>>().prop_map(ThriftValue::Bytes),
        ];

        scalars.prop_recursive(4, 32, 4, |nested| {
            let structs = prop::collection::btree_map(0..99i16, nested.clone(), 0..4)
                .prop_map(|fields| ThriftStruct(fields).into());
            let lists = (nested.clone(), 0..3usize).prop_map(|(element, length)| ThriftValue::List {
                element_type: element.get_thrift_type(),
                elements: vec![element; length],
            });
            let maps = (nested.clone(), nested).prop_map(|(key, value)| ThriftValue::Map {
                key_type: key.get_thrift_type(),
                value_type: value.get_thrift_type(),
                entries: vec![(key, value)],
            });

            prop_oneof![structs, lists, maps]
        })
    }

    proptest! {
        #[test]
        fn value_round_trips_and_truncated_input_fails(value in generate_values(), truncation: prop::sample::Index) {
            let mut bytes = Vec::new();
            value.write_to(&mut TBinaryOutputProtocol::new(&mut bytes, true)).unwrap();
            let decode_value = |bytes: &[u8]| {
                ThriftValue::read_from(&mut TBinaryInputProtocol::new(bytes, true), value.get_thrift_type()).ok()
            };

            prop_assert_eq!(decode_value(&bytes[..truncation.index(bytes.len())]), None);
            prop_assert_eq!(decode_value(&bytes), Some(value.clone()));
        }
    }
}
