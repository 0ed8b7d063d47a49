//! A parsed job: one schema, two operators and one APPLY statement.

use std::collections::HashMap;

use super::{build_tpt_error, record::FieldType};
use crate::error::{Diagnostic, Result, code};

const MAX_RECORD_BYTES: usize = 1 << 20;

/// The maximum size of a record in the format `Formatted`, whose length prefix has two bytes.
const MAX_SHORT_RECORD_BYTES: usize = 64_260;

/// A job that transfers rows between the database and a file.
pub struct Job {
    /// The fields of each record.
    pub schema: Vec<SchemaField>,
    /// The Export, Load or Stream operator.
    pub database_operator: Operator,
    /// The DataConnector operator.
    pub file_operator: Operator,
    /// The INSERT of a Load or Stream job. It is empty for an Export job.
    pub insert_statement: String,
}

/// One field in DEFINE SCHEMA.
pub struct SchemaField {
    /// The name that the INSERT refers to as `:name`.
    pub name: String,
    /// The encoding in a record.
    pub field_type: FieldType,
}

/// An operator that DEFINE OPERATOR declares.
pub struct Operator {
    /// The name, which prefixes the operator's log lines.
    pub name: String,
    /// The operator's TYPE.
    pub kind: OperatorKind,
    /// The value of each declared attribute.
    pub attributes: HashMap<String, String>,
}

/// The supported operator types.
#[derive(Clone, Copy, PartialEq)]
pub enum OperatorKind {
    /// EXPORT.
    Export,
    /// LOAD.
    Load,
    /// STREAM.
    Stream,
    /// DATACONNECTOR CONSUMER.
    FileWriter,
    /// DATACONNECTOR PRODUCER.
    FileReader,
}

impl Operator {
    /// Returns the value of the attribute `name`, which is empty if the attribute is not declared.
    pub fn get_attribute(&self, name: &str) -> &str {
        self.attributes.get(name).map_or("", String::as_str)
    }
}

impl Job {
    /// Returns true if the job reads from the database.
    pub fn is_export(&self) -> bool {
        self.database_operator.kind == OperatorKind::Export
    }

    /// Returns true if any field contains the path of a LOB file.
    pub fn has_deferred_lobs(&self) -> bool {
        self.schema.iter().any(|field| matches!(field.field_type, FieldType::DeferredLob { .. }))
    }

    /// Returns the size of the null bitmap at the start of each record.
    pub fn get_null_bitmap_size(&self) -> usize {
        self.schema.len().div_ceil(8)
    }

    /// Validates the record format, and returns the size of the length prefix that precedes each record.
    pub fn get_length_prefix_size(&self) -> Result<usize> {
        let max_fields_size: usize = self.schema.iter().map(|field| field.field_type.get_max_size()).sum();
        let max_record_size = self.get_null_bitmap_size() + max_fields_size;
        if max_record_size > MAX_RECORD_BYTES {
            return Err(Diagnostic::from_database(code::ROW_SIZE_OVERFLOW, "Row size or Sort Key size overflow."));
        }

        let has_supported_modes = self.file_operator.get_attribute("IndicatorMode") == "Y"
            && self.database_operator.get_attribute("DateForm") == "integerDate";
        match self.file_operator.get_attribute("Format") {
            "Formatted" if has_supported_modes && max_record_size <= MAX_SHORT_RECORD_BYTES => Ok(2),
            "Formatted4" if has_supported_modes => Ok(4),
            _ => Err(build_tpt_error(format!(
                "the stand-in requires IndicatorMode 'Y', DateForm 'integerDate', and a Format for records of \
                 {max_record_size} bytes"
            ))),
        }
    }
}
