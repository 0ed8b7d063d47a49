//! The metastore's tables and partitions, and their conversion to and from Thrift.
//!
//! Each object preserves its unknown Thrift fields, and serializes them unchanged.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tdferry_core::Column;

use super::{
    field_ids::{field_schema, partition, serde_info, storage_descriptor, table},
    table_name::HiveTableName,
    thrift_value::{ThriftStruct, ThriftValue},
};

/// The table parameter that marks a table as external.
pub(crate) const EXTERNAL_PARAMETER: &str = "EXTERNAL";

/// The table parameter that makes `DROP TABLE` delete the files of an external table.
const PURGE_PARAMETER: &str = "external.table.purge";

const EXTERNAL_TABLE_TYPE: &str = "EXTERNAL_TABLE";

/// The bucket count of a table without buckets.
const NO_BUCKETS: i32 = -1;

/// The metastore's limit on a column comment. Some of its backing databases count bytes, not characters.
const MAX_COMMENT_BYTES: usize = 256;

/// The parameters of a table, a partition or a SerDe.
pub type ParameterMap = BTreeMap<String, String>;

/// A column or a partition key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldSchema {
    /// The name of the column.
    pub name: String,
    /// The Hive type, such as `decimal(10,2)`.
    #[serde(rename = "type")]
    pub type_name: String,
    /// The comment on the column, if it has one.
    pub comment: Option<String>,
}

impl FieldSchema {
    fn from_thrift(value: ThriftValue) -> Self {
        let mut fields = value.into_struct();

        Self {
            name: fields.take_string(field_schema::NAME),
            type_name: fields.take_string(field_schema::TYPE),
            comment: fields.take_field(field_schema::COMMENT).map(ThriftValue::into_string),
        }
    }

    fn to_thrift(&self) -> ThriftStruct {
        let fields = ThriftStruct::default()
            .with_field(field_schema::NAME, &self.name)
            .with_field(field_schema::TYPE, &self.type_name);

        match &self.comment {
            Some(comment) => fields.with_field(field_schema::COMMENT, comment),
            None => fields,
        }
    }
}

impl From<&Column> for FieldSchema {
    fn from(column: &Column) -> Self {
        Self {
            name: column.name.clone(),
            type_name: column.hive_type.to_string().to_lowercase(),
            comment: column.source.comment.as_deref().map(sanitize_comment),
        }
    }
}

/// Truncates `comment` and replaces its control characters: Hive joins comments with NUL, and shows each on one line.
fn sanitize_comment(comment: &str) -> String {
    let mut single_line = comment.replace(char::is_control, " ");

    single_line.truncate(single_line.floor_char_boundary(MAX_COMMENT_BYTES));
    single_line
}

/// The location and the format of the files of a table or partition.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StorageDescriptor {
    /// The columns that the files store, which exclude the partition keys.
    pub columns: Vec<FieldSchema>,
    /// The URI of the directory.
    pub location: String,
    /// The Java class of the input format.
    pub input_format: String,
    /// The Java class of the output format.
    pub output_format: String,
    /// The Java class of the SerDe.
    #[serde(rename = "serde")]
    pub serde_class: String,
    /// The properties of the SerDe, such as the field delimiter.
    pub serde_parameters: ParameterMap,
    #[serde(skip)]
    other_fields: ThriftStruct,
}

impl StorageDescriptor {
    /// Creates a descriptor without a location from the Java classes of the input format, the output format and
    /// the SerDe.
    pub fn new(
        columns: Vec<FieldSchema>,
        [input_format, output_format, serde_class]: [&str; 3],
        serde_parameters: ParameterMap,
    ) -> Self {
        Self {
            columns,
            input_format: input_format.into(),
            output_format: output_format.into(),
            serde_class: serde_class.into(),
            serde_parameters,
            ..Self::default()
        }
    }

    /// Returns true if the rows are clustered into buckets.
    pub fn is_bucketed(&self) -> bool {
        matches!(self.other_fields.get_field(storage_descriptor::BUCKET_COUNT), Some(ThriftValue::I32(1..)))
    }

    /// Returns true if skewed values have their own subdirectories, which Hive calls list bucketing.
    pub fn is_stored_as_subdirectories(&self) -> bool {
        self.other_fields.get_field(storage_descriptor::STORED_AS_SUBDIRECTORIES) == Some(&ThriftValue::Bool(true))
    }

    fn from_thrift(mut fields: ThriftStruct) -> Self {
        let mut serde_fields = fields.take_struct(storage_descriptor::SERDE_INFO);

        Self {
            columns: fields.take_list(storage_descriptor::COLUMNS, FieldSchema::from_thrift),
            location: fields.take_string(storage_descriptor::LOCATION),
            input_format: fields.take_string(storage_descriptor::INPUT_FORMAT),
            output_format: fields.take_string(storage_descriptor::OUTPUT_FORMAT),
            serde_class: serde_fields.take_string(serde_info::SERIALIZATION_LIB),
            serde_parameters: serde_fields.take_string_map(serde_info::PARAMETERS),
            other_fields: fields.with_field(storage_descriptor::SERDE_INFO, serde_fields),
        }
    }

    fn to_thrift(&self) -> ThriftStruct {
        let mut fields = self.other_fields.clone();
        let serde_fields = fields
            .take_struct(storage_descriptor::SERDE_INFO)
            .with_field(serde_info::SERIALIZATION_LIB, &self.serde_class)
            .with_field(serde_info::PARAMETERS, &self.serde_parameters);
        let columns = ThriftValue::from_structs(self.columns.iter().map(FieldSchema::to_thrift));

        fields
            .with_field(storage_descriptor::COLUMNS, columns)
            .with_field(storage_descriptor::LOCATION, &self.location)
            .with_field(storage_descriptor::INPUT_FORMAT, &self.input_format)
            .with_field(storage_descriptor::OUTPUT_FORMAT, &self.output_format)
            .with_field(storage_descriptor::SERDE_INFO, serde_fields)
            .with_default(storage_descriptor::COMPRESSED, false)
            .with_default(storage_descriptor::BUCKET_COUNT, ThriftValue::I32(NO_BUCKETS))
            // Some clients fail on a list or map that is unset.
            .with_default(storage_descriptor::BUCKET_COLUMNS, ThriftValue::EMPTY_STRING_LIST)
            .with_default(storage_descriptor::SORT_COLUMNS, ThriftValue::from_structs([]))
            .with_default(storage_descriptor::PARAMETERS, &ParameterMap::new())
    }
}

/// The definition of a table or view.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MetastoreTable {
    /// The names of the table and its database.
    pub name: HiveTableName,
    /// The name of the user who owns the table.
    pub owner: String,
    /// The type, such as `EXTERNAL_TABLE` or `VIRTUAL_VIEW`.
    #[serde(rename = "kind")]
    pub table_type: String,
    /// The creation time in seconds since the Unix epoch, which distinguishes the table from a dropped table with
    /// the same name.
    #[serde(rename = "created")]
    pub create_time: i32,
    /// The location and the format of the table's files.
    pub descriptor: StorageDescriptor,
    /// The partition keys, outermost first.
    pub partition_keys: Vec<FieldSchema>,
    /// The table properties.
    pub parameters: ParameterMap,
    #[serde(skip)]
    other_fields: ThriftStruct,
}

impl MetastoreTable {
    /// Creates the definition of an external table. If `owns_files` is true, dropping the table deletes its files.
    pub fn new_external(
        name: HiveTableName,
        descriptor: StorageDescriptor,
        partition_keys: Vec<FieldSchema>,
        owns_files: bool,
    ) -> Self {
        let mut parameters = ParameterMap::from([(EXTERNAL_PARAMETER.into(), "TRUE".into())]);
        if owns_files {
            parameters.insert(PURGE_PARAMETER.into(), "true".into());
        }

        Self {
            name,
            owner: String::new(),
            table_type: EXTERNAL_TABLE_TYPE.into(),
            create_time: 0,
            descriptor,
            partition_keys,
            parameters,
            other_fields: ThriftStruct::default(),
        }
    }

    /// Returns true if dropping the table deletes its files.
    pub fn owns_files(&self) -> bool {
        self.table_type != EXTERNAL_TABLE_TYPE || self.is_parameter_true(PURGE_PARAMETER)
    }

    /// Returns true if the table property `parameter` is `true`, in any letter case.
    pub fn is_parameter_true(&self, parameter: &str) -> bool {
        self.parameters.get(parameter).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub(super) fn from_thrift(mut fields: ThriftStruct) -> Self {
        Self {
            name: HiveTableName {
                database: Some(fields.take_string(table::DATABASE_NAME)),
                name: fields.take_string(table::TABLE_NAME),
            },
            owner: fields.take_string(table::OWNER),
            table_type: fields.take_string(table::TABLE_TYPE),
            create_time: fields.take_i32(table::CREATE_TIME),
            descriptor: StorageDescriptor::from_thrift(fields.take_struct(table::STORAGE_DESCRIPTOR)),
            partition_keys: fields.take_list(table::PARTITION_KEYS, FieldSchema::from_thrift),
            parameters: fields.take_string_map(table::PARAMETERS),
            other_fields: fields,
        }
    }

    pub(super) fn to_thrift(&self) -> ThriftStruct {
        let partition_keys = ThriftValue::from_structs(self.partition_keys.iter().map(FieldSchema::to_thrift));

        self.other_fields
            .clone()
            .with_field(table::TABLE_NAME, &self.name.name)
            .with_field(table::DATABASE_NAME, self.name.database_or_default())
            .with_field(table::OWNER, &self.owner)
            .with_field(table::CREATE_TIME, ThriftValue::I32(self.create_time))
            .with_field(table::STORAGE_DESCRIPTOR, self.descriptor.to_thrift())
            .with_field(table::PARTITION_KEYS, partition_keys)
            .with_field(table::PARAMETERS, &self.parameters)
            .with_field(table::TABLE_TYPE, &self.table_type)
    }
}

/// The definition of one partition of a table.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MetastorePartition {
    /// The unescaped value of each partition key.
    pub values: Vec<String>,
    /// The location and the format of the partition's files.
    pub descriptor: StorageDescriptor,
    /// The partition's properties, such as its statistics.
    pub parameters: ParameterMap,
    other_fields: ThriftStruct,
}

impl MetastorePartition {
    /// Creates a partition with `values` and an empty descriptor.
    pub fn new(values: Vec<String>) -> Self {
        Self { values, ..Self::default() }
    }

    pub(super) fn from_thrift(value: ThriftValue) -> Self {
        let mut fields = value.into_struct();

        Self {
            values: fields.take_list(partition::VALUES, ThriftValue::into_string),
            descriptor: StorageDescriptor::from_thrift(fields.take_struct(partition::STORAGE_DESCRIPTOR)),
            parameters: fields.take_string_map(partition::PARAMETERS),
            other_fields: fields,
        }
    }

    pub(super) fn to_thrift(&self, table_name: &HiveTableName) -> ThriftStruct {
        self.other_fields
            .clone()
            .with_field(partition::VALUES, ThriftValue::from_strings(&self.values))
            .with_field(partition::DATABASE_NAME, table_name.database_or_default())
            .with_field(partition::TABLE_NAME, &table_name.name)
            .with_field(partition::STORAGE_DESCRIPTOR, self.descriptor.to_thrift())
            .with_field(partition::PARAMETERS, &self.parameters)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNKNOWN_FIELD_ID: i16 = 99;

    #[test]
    fn unknown_fields_are_preserved_in_a_round_trip() {
        let table_name = HiveTableName::from_flags(Some("d"), Some("t"), None).unwrap();
        let mut table_fields =
            MetastoreTable::new_external(table_name, StorageDescriptor::default(), Vec::new(), true).to_thrift();
        let mut descriptor_fields = table_fields.take_struct(table::STORAGE_DESCRIPTOR);
        let serde_fields = descriptor_fields.take_struct(storage_descriptor::SERDE_INFO);

        let descriptor_fields = descriptor_fields
            .with_field(storage_descriptor::BUCKET_COUNT, ThriftValue::I32(8))
            .with_field(storage_descriptor::SERDE_INFO, serde_fields.with_field(UNKNOWN_FIELD_ID, "in the SerDe"));
        let table_fields = table_fields
            .with_field(table::STORAGE_DESCRIPTOR, descriptor_fields)
            .with_field(UNKNOWN_FIELD_ID, "in the table");

        let decoded_table = MetastoreTable::from_thrift(table_fields.clone());

        assert!(decoded_table.descriptor.is_bucketed());
        assert_eq!(decoded_table.to_thrift(), table_fields);
    }

    #[test]
    fn control_characters_in_a_comment_become_spaces() {
        assert_eq!(sanitize_comment("a\r\nb"), "a  b");
    }
}
