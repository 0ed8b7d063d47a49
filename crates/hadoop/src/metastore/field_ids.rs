//! The field ids of `hive_metastore.thrift`, with one module for each struct or argument list.

/// `FieldSchema`.
pub(super) mod field_schema {
    pub const NAME: i16 = 1;
    pub const TYPE: i16 = 2;
    pub const COMMENT: i16 = 3;
}

/// `SerDeInfo`.
pub(super) mod serde_info {
    pub const SERIALIZATION_LIB: i16 = 2;
    pub const PARAMETERS: i16 = 3;
}

/// `StorageDescriptor`.
pub(super) mod storage_descriptor {
    pub const COLUMNS: i16 = 1;
    pub const LOCATION: i16 = 2;
    pub const INPUT_FORMAT: i16 = 3;
    pub const OUTPUT_FORMAT: i16 = 4;
    pub const COMPRESSED: i16 = 5;
    pub const BUCKET_COUNT: i16 = 6;
    pub const SERDE_INFO: i16 = 7;
    pub const BUCKET_COLUMNS: i16 = 8;
    pub const SORT_COLUMNS: i16 = 9;
    pub const PARAMETERS: i16 = 10;
    pub const STORED_AS_SUBDIRECTORIES: i16 = 12;
}

/// `Table`.
pub(super) mod table {
    pub const TABLE_NAME: i16 = 1;
    pub const DATABASE_NAME: i16 = 2;
    pub const OWNER: i16 = 3;
    pub const CREATE_TIME: i16 = 4;
    pub const STORAGE_DESCRIPTOR: i16 = 7;
    pub const PARTITION_KEYS: i16 = 8;
    pub const PARAMETERS: i16 = 9;
    pub const TABLE_TYPE: i16 = 12;
}

/// `Partition`.
pub(super) mod partition {
    pub const VALUES: i16 = 1;
    pub const DATABASE_NAME: i16 = 2;
    pub const TABLE_NAME: i16 = 3;
    pub const STORAGE_DESCRIPTOR: i16 = 6;
    pub const PARAMETERS: i16 = 7;
}

/// `Database`.
pub(super) mod database {
    pub const NAME: i16 = 1;
    pub const LOCATION_URI: i16 = 3;
    pub const PARAMETERS: i16 = 4;
    pub const OWNER_NAME: i16 = 6;
    pub const OWNER_TYPE: i16 = 7;
}

/// The leading fields that all single-table argument lists and requests share.
pub(super) mod table_request {
    pub const DATABASE_NAME: i16 = 1;
    pub const TABLE_NAME: i16 = 2;
}

/// `GetTableRequest`.
pub(super) mod get_table_request {
    pub const CAPABILITIES: i16 = 3;
}

/// `AddPartitionsRequest`.
pub(super) mod add_partitions_request {
    pub const PARTITIONS: i16 = 3;
    pub const IF_NOT_EXISTS: i16 = 4;
    pub const NEED_RESULT: i16 = 5;
}

/// The arguments of `alter_table_with_environment_context` and `alter_partitions_with_environment_context`.
pub(super) mod alter_arguments {
    pub const NEW_DEFINITION: i16 = 3;
    pub const ENVIRONMENT_CONTEXT: i16 = 4;
}

/// The arguments of `drop_table`.
pub(super) mod drop_table_arguments {
    pub const DELETE_DATA: i16 = 3;
}

/// The arguments of `get_partition_names`.
pub(super) mod get_partition_names_arguments {
    pub const MAX_PARTITIONS: i16 = 3;
}

/// The arguments of `get_partitions_by_names`.
pub(super) mod get_partitions_arguments {
    pub const NAMES: i16 = 3;
}

/// The arguments of `set_ugi`.
pub(super) mod set_ugi_arguments {
    pub const USER_NAME: i16 = 1;
    pub const GROUP_NAMES: i16 = 2;
}

/// The result of a call, which contains either the return value or one of the exceptions that the method declares.
pub(super) mod result {
    pub const SUCCESS: i16 = 0;
    /// The `NoSuchObjectException` of `get_database`.
    pub const NO_SUCH_DATABASE: i16 = 1;
    /// The `NoSuchObjectException` of `get_table_req`.
    pub const NO_SUCH_TABLE: i16 = 2;
}

/// `GetTableResult`.
pub(super) mod get_table_result {
    pub const TABLE: i16 = 1;
}

/// Every exception of the metastore, and Thrift's `TApplicationException`.
pub(super) mod exception {
    pub const MESSAGE: i16 = 1;
}
