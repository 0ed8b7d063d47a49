//! Parses the header of an Avro file: its metadata, its schema and its sync marker.

use std::collections::HashMap;

use serde_json::Value;
use tdferry_core::{HiveType, Result};

use super::{
    scalar_field::{ScalarField, ValueEncoding},
    skip::NamedTypes,
};
use crate::{
    avro::{CODEC_KEY, MAGIC, SCHEMA_KEY, schema::get_field_name},
    compression::codec::Codec,
    decode::{
        error::{
            build_corruption_error, build_non_record_schema_error, build_unsupported_codec_error, wrap_corruption_error,
        },
        input_stream::InputStream,
    },
};

const SYNC_MARKER_BYTES: usize = 16;

/// A top-level field of the file's record type.
pub struct AvroField {
    pub name: String,
    pub schema: Value,
    /// The type and encoding of the field, or `None` if the field is nested.
    pub scalar: Option<ScalarField>,
}

impl AvroField {
    pub fn get_hive_type(&self) -> Option<HiveType> {
        self.scalar.as_ref().map(|scalar| scalar.hive_type)
    }
}

/// The header of an existing file.
pub struct AvroHeader {
    metadata: HashMap<String, String>,
    pub fields: Vec<AvroField>,
    pub named_types: NamedTypes,
    pub sync_marker: Vec<u8>,
}

impl AvroHeader {
    /// Reads the header from `stream`, which must be at the start of the file.
    pub fn read_from(stream: &mut InputStream) -> Result<Self> {
        stream.expect_marker(MAGIC).map_err(|_| build_corruption_error("the Avro magic bytes are missing"))?;
        let metadata = read_metadata(stream)?;

        let schema_json = metadata.get(SCHEMA_KEY).map_or(&[][..], Vec::as_slice);
        let schema: Value = serde_json::from_slice(schema_json).map_err(wrap_corruption_error)?;
        let named_types = NamedTypes::from_schema(&schema);
        let field_definitions = schema["fields"].as_array().ok_or_else(build_non_record_schema_error)?;
        let fields = field_definitions.iter().map(|definition| AvroField {
            name: get_field_name(definition),
            schema: definition["type"].clone(),
            scalar: ScalarField::from_definition(definition, &named_types),
        });

        Ok(Self {
            metadata: metadata.into_iter().map(|(key, value)| (key, String::from_utf8_lossy(&value).into())).collect(),
            fields: fields.collect(),
            named_types,
            sync_marker: stream.read_bytes(SYNC_MARKER_BYTES)?.into(),
        })
    }

    pub fn get_metadata(&self, key: &str) -> Option<&str> {
        self.metadata.get(key).map(String::as_str)
    }

    pub fn get_codec(&self) -> Result<Codec> {
        match self.get_metadata(CODEC_KEY) {
            None | Some("null") => Ok(Codec::None),
            Some(codec_name) => codec_name.parse().map_err(|_| build_unsupported_codec_error(codec_name)),
        }
    }

    /// Returns the total length of the longest symbol of each enum field.
    pub fn sum_longest_enum_symbols(&self) -> usize {
        let longest_lengths = self.fields.iter().filter_map(|field| match &field.scalar.as_ref()?.encoding {
            ValueEncoding::Enum { symbols } => symbols.iter().map(String::len).max(),
            _ => None,
        });
        longest_lengths.sum()
    }
}

/// Reads the blocks of the metadata map.
fn read_metadata(stream: &mut InputStream) -> Result<HashMap<String, Vec<u8>>> {
    let mut metadata = HashMap::new();

    loop {
        let entry_count = stream.read_signed_varint()?;
        if entry_count == 0 {
            return Ok(metadata);
        }
        if entry_count < 0 {
            let _block_size = stream.read_signed_varint()?;
        }

        for _ in 0..entry_count.unsigned_abs() {
            let key = String::from_utf8_lossy(read_bytes_value(stream)?).into_owned();
            metadata.insert(key, read_bytes_value(stream)?.into());
        }
    }
}

fn read_bytes_value(stream: &mut InputStream) -> Result<&[u8]> {
    let length = stream.read_signed_varint()?;
    stream.read_bytes(length as usize)
}
