//! The layout and columns that an existing table declares, and the detection of unreadable or unwritable tables.

use tdferry_core::{Context, Error, HiveType, Result};
use tdferry_formats::{FileLayout, HiveProperties, parse_avro_columns};
use tdferry_hadoop::{
    HadoopEnvironment,
    metastore::{FieldSchema, MetastoreTable, StorageDescriptor},
};
use tdferry_storage::Location;

const MAX_AVRO_SCHEMA_BYTES: u64 = 16 << 20;
const SPARK_PROVIDER_PARAMETER: &str = "spark.sql.sources.provider";
const SPARK_BUCKET_COUNT_PARAMETER: &str = "spark.sql.sources.schema.numBuckets";
/// The Spark data sources whose files are the same as Hive's.
const COMPATIBLE_SPARK_PROVIDERS: [&str; 3] = ["orc", "parquet", "avro"];

/// A column's name with its type, or with the declared type name if tdferry cannot write that type.
pub type DeclaredColumn = (String, Result<HiveType, String>);

/// The schema that files must have to be added to an existing Hive table.
pub struct HiveTableSchema {
    /// The table definition from the metastore.
    pub definition: MetastoreTable,
    /// The table's directory.
    pub table_location: Location,
    /// The file format, with its delimiters if it is text.
    pub layout: FileLayout,
    /// The SerDe parameters, overridden by the table parameters.
    pub properties: HiveProperties,
    /// The columns that are stored in the files.
    pub columns: Vec<DeclaredColumn>,
    /// The partition keys.
    pub partition_keys: Vec<DeclaredColumn>,
    /// True if the metastore's column list is the table's only schema, so that extending the list adds a column.
    pub can_add_columns: bool,
}

impl HiveTableSchema {
    /// Returns the schema of `table`. Fails if rows cannot be added to the table by adding files.
    pub fn from_table(table: MetastoreTable, environment: &HadoopEnvironment) -> Result<Self> {
        let error_context = || format!("cannot load {}", table.name);
        let properties = merge_properties(&table, &table.descriptor);

        let layout = match find_unwritable_reason(&table) {
            Some(reason) => Err(Error::new_failed(reason)),
            None => resolve_layout(&table, &table.descriptor),
        };
        let layout = layout.context(error_context).map_err(|error| {
            error.with_hint(format!(
                "Import into a new table, which will be external, and copy the rows in Hive: \
                 INSERT INTO {} SELECT * FROM that_table.",
                table.name
            ))
        })?;

        let mut avro_schema = None;
        if layout == FileLayout::Avro {
            avro_schema = load_avro_schema(&properties, environment).context(error_context)?;
        }
        let table_location = environment.resolve_location(&table.descriptor.location).context(error_context)?;
        let columns = match &avro_schema {
            Some(avro_schema) => parse_avro_columns(avro_schema, true).context(error_context)?,
            None => parse_columns(&table.descriptor.columns),
        };

        Ok(Self {
            table_location,
            layout,
            properties,
            columns,
            partition_keys: parse_columns(&table.partition_keys),
            can_add_columns: avro_schema.is_none() && find_spark_provider(&table).is_none(),
            definition: table,
        })
    }

    /// Returns true if the table's `comment` parameter starts with `Imported by sqoop`.
    pub fn is_created_by_sqoop(&self) -> bool {
        self.definition.parameters.get("comment").is_some_and(|comment| comment.starts_with("Imported by sqoop"))
    }

    /// Fails if `table` has an engine-specific file layout, so that only the engine that manages it may drop it.
    pub fn check_droppable(table: &MetastoreTable) -> Result<()> {
        let Some(reason) = find_unwritable_reason(table) else {
            return Ok(());
        };

        Err(Error::new_failed(format!("cannot replace {}: {reason}", table.name))
            .with_hint("Drop the table in Hive first."))
    }
}

/// Parses the type name of each of `fields`.
pub(crate) fn parse_columns(fields: &[FieldSchema]) -> Vec<DeclaredColumn> {
    fields
        .iter()
        .map(|field| (field.name.clone(), field.type_name.parse().map_err(|_| field.type_name.clone())))
        .collect()
}

/// Returns the layout of the files of `descriptor`, which belongs to `table` or to one of its partitions.
pub(crate) fn resolve_layout(table: &MetastoreTable, descriptor: &StorageDescriptor) -> Result<FileLayout> {
    FileLayout::from_hive_classes(
        &descriptor.input_format,
        &descriptor.serde_class,
        &merge_properties(table, descriptor),
    )
}

/// Returns the properties that Hive passes to a SerDe: those of `descriptor`, overridden by the parameters of `table`.
pub(crate) fn merge_properties(table: &MetastoreTable, descriptor: &StorageDescriptor) -> HiveProperties {
    descriptor.serde_parameters.clone().into_iter().chain(table.parameters.clone()).collect()
}

/// Returns the Spark data source of `table` in lower case, unless it is an ordinary Hive table.
fn find_spark_provider(table: &MetastoreTable) -> Option<String> {
    let provider = table.parameters.get(SPARK_PROVIDER_PARAMETER)?.to_ascii_lowercase();

    (provider != "hive").then_some(provider)
}

/// Returns the reason why rows cannot be added to `table` by adding files, if there is one.
fn find_unwritable_reason(table: &MetastoreTable) -> Option<String> {
    if let Some(reason) = find_unreadable_reason(table) {
        return Some(reason);
    }
    if table.descriptor.is_bucketed() || table.parameters.contains_key(SPARK_BUCKET_COUNT_PARAMETER) {
        return Some("the table is bucketed, and queries assume that each row is in its bucket's file".into());
    }
    if table.descriptor.is_stored_as_subdirectories() {
        return Some("the table stores skewed values in separate directories".into());
    }
    None
}

/// Returns the reason why the rows of `table` cannot be read directly from its files, or `None` if they can.
pub(crate) fn find_unreadable_reason(table: &MetastoreTable) -> Option<String> {
    let storage_handler = table.parameters.get("storage_handler");
    let mentions_iceberg = |value: &String| value.to_lowercase().contains("iceberg");

    if table.table_type.contains("VIEW") {
        return Some("the table is a view".into());
    }
    if table.parameters.get("table_type").is_some_and(mentions_iceberg) || storage_handler.is_some_and(mentions_iceberg)
    {
        return Some("the table is an Iceberg table, whose files are listed in its own metadata".into());
    }
    if table.is_parameter_true("transactional") {
        return Some("the table is an ACID table, whose files only Hive can read and write correctly".into());
    }
    if let Some(storage_handler) = storage_handler {
        return Some(format!("the table's rows are stored by {storage_handler}"));
    }
    if let Some(provider) = find_spark_provider(table)
        && !COMPATIBLE_SPARK_PROVIDERS.contains(&provider.as_str())
    {
        return Some(format!("the table is a Spark data source table with the provider {provider}"));
    }
    None
}

/// Returns the name and type of each column of the Avro schema in the file at `path`.
pub fn read_avro_schema_columns(path: &str, environment: &HadoopEnvironment) -> Result<Vec<(String, HiveType)>> {
    let properties = HiveProperties::from([("avro.schema.url".into(), path.into())]);
    let avro_schema = load_avro_schema(&properties, environment)?.unwrap_or_default();

    let mut columns = Vec::new();
    for (name, declared_type) in parse_avro_columns(&avro_schema, false).context(|| path)? {
        let hive_type = declared_type.map_err(|type_name| {
            Error::new_usage(format!("{name} has the type {type_name}, which tdferry cannot write")).with_context(path)
        })?;
        columns.push((name, hive_type));
    }
    Ok(columns)
}

/// Returns the Avro schema that `properties` contain or refer to. It takes precedence over the metastore's columns.
pub(crate) fn load_avro_schema(
    properties: &HiveProperties,
    environment: &HadoopEnvironment,
) -> Result<Option<Vec<u8>>> {
    let get_property = |key| properties.get(key).filter(|value| *value != "none");

    if let Some(literal) = get_property("avro.schema.literal") {
        return Ok(Some(literal.clone().into_bytes()));
    }
    let Some(url) = get_property("avro.schema.url") else {
        return Ok(None);
    };

    let location = environment.resolve_location(url)?;
    let avro_schema = environment
        .file_system(&location)?
        .read_range(&location.path, 0..MAX_AVRO_SCHEMA_BYTES)
        .context(|| format!("cannot read the Avro schema {location}"))?;
    Ok(Some(avro_schema))
}
