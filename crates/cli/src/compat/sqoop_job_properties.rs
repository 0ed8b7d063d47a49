//! The properties that `sqoop job --show` prints, and their equivalent flags.

use PropertyFlag::{Switch, Value};

/// The flag that a property maps to, identified by its name without dashes.
#[derive(Clone, Copy)]
pub enum PropertyFlag {
    /// A flag that takes the value of the property.
    Value(&'static str),
    /// A switch that is set if the property is `true`.
    Switch(&'static str),
}

/// Each property that maps to one flag, in the order in which the flags are generated.
pub const PROPERTY_FLAGS: &[(&str, PropertyFlag)] = &[
    ("db.connect.string", Value("connect")),
    ("db.table", Value("table")),
    ("db.column.list", Value("columns")),
    ("db.username", Value("username")),
    ("db.export.staging.table", Value("staging-table")),
    ("db.clear.staging.table", Switch("clear-staging-table")),
    ("db.export.call", Value("call")),
    ("db.password.file", Value("password-file")),
    ("db.password.alias", Value("password-alias")),
    ("null.string", Value("null-string")),
    ("input.null.string", Value("input-null-string")),
    ("null.non-string", Value("null-non-string")),
    ("input.null.non-string", Value("input-null-non-string")),
    ("db.split.column", Value("split-by")),
    ("db.where.clause", Value("where")),
    ("db.query", Value("query")),
    ("db.query.boundary", Value("boundary-query")),
    ("hdfs.warehouse.dir", Value("warehouse-dir")),
    ("hdfs.target.dir", Value("target-dir")),
    ("hdfs.append.dir", Switch("append")),
    ("hdfs.delete-target.dir", Switch("delete-target-dir")),
    ("hive.import", Switch("hive-import")),
    ("hive.overwrite.table", Switch("hive-overwrite")),
    ("hive.fail.table.exists", Switch("create-hive-table")),
    ("hive.external.table.dir", Value("external-table-dir")),
    ("hive.table.name", Value("hive-table")),
    ("hive.database.name", Value("hive-database")),
    ("hive.drop.delims", Switch("hive-drop-import-delims")),
    ("hive.delims.replacement", Value("hive-delims-replacement")),
    ("hive.partition.key", Value("hive-partition-key")),
    ("hive.partition.value", Value("hive-partition-value")),
    ("hcatalog.table.name", Value("hcatalog-table")),
    ("hcatalog.database.name", Value("hcatalog-database")),
    ("hcatalog.create.table", Switch("create-hcatalog-table")),
    ("hcatalog.drop.and.create.table", Switch("drop-and-create-hcatalog-table")),
    ("hcatalog.storage.stanza", Value("hcatalog-storage-stanza")),
    ("hcatalog.partition.keys", Value("hcatalog-partition-keys")),
    ("hcatalog.partition.values", Value("hcatalog-partition-values")),
    ("mapreduce.num.mappers", Value("num-mappers")),
    ("enable.compression", Switch("compress")),
    ("compression.codec", Value("compression-codec")),
    ("export.source.dir", Value("export-dir")),
    ("export.update.col", Value("update-key")),
    ("incremental.col", Value("check-column")),
    ("incremental.last.value", Value("last-value")),
    ("import.all_tables.exclude", Value("exclude-tables")),
    ("merge.old.path", Value("onto")),
    ("merge.new.path", Value("new-data")),
    ("merge.key.col", Value("merge-key")),
    ("relaxed.isolation", Switch("relaxed-isolation")),
    ("hbase.table", Value("hbase-table")),
    ("accumulo.table", Value("accumulo-table")),
];

/// One value of an enumerated property, and the argument that it maps to.
pub struct PropertyChoice {
    /// The key of the property.
    pub key: &'static str,
    /// The value as Sqoop prints it.
    pub value: &'static str,
    /// The equivalent argument.
    pub argument: &'static str,
}

/// The values of enumerated properties that differ from Sqoop's defaults.
pub const PROPERTY_CHOICES: [PropertyChoice; 6] = [
    PropertyChoice { key: "hdfs.file.format", value: "SequenceFile", argument: "--as-sequencefile" },
    PropertyChoice { key: "hdfs.file.format", value: "AvroDataFile", argument: "--as-avrodatafile" },
    PropertyChoice { key: "hdfs.file.format", value: "ParquetFile", argument: "--as-parquetfile" },
    PropertyChoice { key: "incremental.mode", value: "AppendRows", argument: "--incremental=append" },
    PropertyChoice { key: "incremental.mode", value: "DateLastModified", argument: "--incremental=lastmodified" },
    PropertyChoice { key: "export.new.update", value: "AllowInsert", argument: "--update-mode=allowinsert" },
];

/// The prefixes of the other known properties, which are translated separately or cannot affect the data.
const OTHER_PROPERTY_PREFIXES: &[&str] = &[
    "codegen.",
    "map.column.",
    "tool.arguments.",
    "db.connect.params.",
    "hdfs.file.format",
    "incremental.mode",
    "export.new.update",
    "temporary.dirRoot",
    "sqoop.",
    "mapreduce.",
    "split.limit",
    "jdbc.driver.class",
    "direct.import",
    "db.batch",
    "db.password",
    "db.require.password",
    "skip.dist.cache",
    "import.direct.",
    "import.max.inline",
    "import.fetch.size",
    "mainframe.",
    "hbase.",
    "accumulo.",
    "reset.onemapper",
    "sqlconnection.",
    "connection.manager",
    "customtool.",
    "hs2.",
    "parquet.configurator",
];

/// Returns true if the property `key` is translated, or is known to have no effect on the data.
pub fn is_known_property(key: &str) -> bool {
    key == "verbose"
        || PROPERTY_FLAGS.iter().any(|(known_key, _)| *known_key == key)
        || OTHER_PROPERTY_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

/// Returns true if `key` starts with a Sqoop property namespace, which distinguishes it from a qualified SQL column.
pub fn has_sqoop_namespace(key: &str) -> bool {
    let Some((namespace, _)) = key.split_once('.') else {
        return false;
    };

    PROPERTY_FLAGS.iter().any(|(known_key, _)| known_key.split('.').next() == Some(namespace))
}
