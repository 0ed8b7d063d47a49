//! Skips values of any schema, with limits on the nesting depth and the value count.

use std::collections::HashMap;

use serde_json::Value;

use crate::{
    avro::{schema::get_type_name, take_bytes},
    primitives::varint::take_signed,
};

const MAX_DEPTH: usize = 64;
/// The limit on skipped values per input byte. A schema can expand to any number of zero-length values.
const MAX_VALUES_PER_BYTE: usize = 4 * MAX_DEPTH;

/// The records, enums and fixed types that a schema defines, keyed by unqualified name.
#[derive(Default)]
pub struct NamedTypes {
    schemas: HashMap<String, Value>,
}

impl NamedTypes {
    pub fn from_schema(schema: &Value) -> Self {
        let mut named_types = Self::default();
        named_types.collect_definitions(schema);
        named_types
    }

    /// Returns the definition of the type `name`, which may be namespace-qualified.
    pub fn get_schema(&self, name: &str) -> Option<&Value> {
        self.schemas.get(strip_namespace(name))
    }

    fn collect_definitions(&mut self, schema: &Value) {
        if let Some("record" | "enum" | "fixed") = schema["type"].as_str()
            && let Some(name) = schema["name"].as_str()
        {
            self.schemas.insert(strip_namespace(name).into(), schema.clone());
        }

        let attributes = ["type", "fields", "items", "values"].into_iter().filter_map(|key| schema.get(key));
        for child in attributes.chain(schema.as_array().into_iter().flatten()) {
            self.collect_definitions(child);
        }
    }
}

fn strip_namespace(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(_, simple_name)| simple_name)
}

/// Skips the values of one block.
pub struct ValueSkipper<'a> {
    named_types: &'a NamedTypes,
    remaining_value_count: usize,
}

impl<'a> ValueSkipper<'a> {
    /// Creates a skipper whose limit on skipped values is proportional to `input_size`.
    pub fn new(named_types: &'a NamedTypes, input_size: usize) -> Self {
        Self { named_types, remaining_value_count: MAX_VALUES_PER_BYTE * input_size }
    }

    /// Consumes one value of `schema` from `input`. Returns `None` if the value is invalid or exceeds a limit.
    pub fn skip_value(&mut self, schema: &Value, input: &mut &[u8], depth: usize) -> Option<()> {
        if depth >= MAX_DEPTH {
            return None;
        }
        self.remaining_value_count = self.remaining_value_count.checked_sub(1)?;

        if let Some(branches) = schema.as_array() {
            return self.skip_value(branches.get(take_signed(input)? as usize)?, input, depth + 1);
        }
        let Some(type_name) = get_type_name(schema) else {
            return self.skip_value(schema.get("type")?, input, depth + 1);
        };

        match type_name {
            "null" => {}
            "int" | "long" | "enum" => _ = take_signed(input)?,
            "boolean" => _ = input.split_off_first()?,
            "float" => _ = input.split_off(..size_of::<f32>())?,
            "double" => _ = input.split_off(..size_of::<f64>())?,
            "string" | "bytes" => _ = take_bytes(input)?,
            "fixed" => _ = input.split_off(..schema["size"].as_u64()? as usize)?,
            "record" => {
                for field in schema["fields"].as_array()? {
                    self.skip_value(&field["type"], input, depth + 1)?;
                }
            }
            "array" => skip_blocks(input, |input| self.skip_value(&schema["items"], input, depth + 1))?,
            "map" => skip_blocks(input, |input| {
                let _key = take_bytes(input)?;
                self.skip_value(&schema["values"], input, depth + 1)
            })?,
            _ => self.skip_value(self.named_types.get_schema(type_name)?, input, depth + 1)?,
        }
        Some(())
    }
}

/// Consumes the blocks of an array or a map.
fn skip_blocks(input: &mut &[u8], mut skip_item: impl FnMut(&mut &[u8]) -> Option<()>) -> Option<()> {
    loop {
        match take_signed(input)? {
            0 => return Some(()),
            // A negative count is followed by the size of the block in bytes.
            ..0 => _ = take_bytes(input)?,
            item_count if item_count as usize > input.len() => return None,
            item_count => {
                for _ in 0..item_count {
                    skip_item(input)?;
                }
            }
        }
    }
}
