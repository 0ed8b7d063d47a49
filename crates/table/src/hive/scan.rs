//! Plans the scan of a Hive table. Each partition is read according to its own storage descriptor.

use std::sync::Arc;

use tdferry_core::{Context, Error, Result};
use tdferry_formats::{FileLayout, parse_avro_columns, read::FileField};
use tdferry_hadoop::{
    HadoopEnvironment,
    metastore::{FieldSchema, Metastore, MetastoreTable, PARTITIONS_PER_CALL, StorageDescriptor},
    partition_name,
};
use tdferry_storage::Location;

use crate::{
    directory::listing::{ListedFile, check_no_pending_commit, list_data_files},
    metastore::{DeclaredColumn, require_metastore, table_schema},
    scan::{DataFile, FileSchema, PartitionFilter, TableScan},
};

/// The table parameters that make Hive match a file's columns by position.
const POSITIONAL_PARAMETERS: [&str; 2] = ["orc.force.positional.evolution", "parquet.column.index.access"];
const HEADER_COUNT_PROPERTY: &str = "skip.header.line.count";
const ENCODING_PROPERTY: &str = "serialization.encoding";

/// Lists the data files of `table` in the partitions that match `filter`.
pub(super) fn plan_scan(
    table: &MetastoreTable,
    filter: &PartitionFilter,
    environment: &HadoopEnvironment,
) -> Result<TableScan> {
    let metastore = require_metastore(environment)?;
    let table_location = environment.resolve_location(&table.descriptor.location)?;
    let null_marker = environment.get_null_partition_value()?;
    check_no_pending_commit(&*environment.get_storage(&table_location)?, &table_location.path)?;

    let columns = read_table_columns(table, environment)?;
    let scan = TableScan {
        name: table.name.to_string(),
        partition_keys: convert_field_schemas(&table.partition_keys),
        ..TableScan::default()
    };
    filter.check_keys(&scan.partition_keys)?;

    let mut builder = ScanBuilder { table, environment, columns, null_marker, scan };
    if table.partition_keys.is_empty() {
        builder.add_partition(Vec::new(), &table.descriptor)?;
    } else {
        builder.add_matching_partitions(metastore, filter)?;
    }
    Ok(builder.scan)
}

/// The state of one [`plan_scan`].
struct ScanBuilder<'a> {
    table: &'a MetastoreTable,
    environment: &'a HadoopEnvironment,
    /// The table's current columns.
    columns: Vec<FileField>,
    null_marker: String,
    scan: TableScan,
}

impl ScanBuilder<'_> {
    /// Adds the partitions that match `filter`, in the order of their values.
    fn add_matching_partitions(&mut self, metastore: &dyn Metastore, filter: &PartitionFilter) -> Result<()> {
        let mut matching_names = Vec::new();
        for name in metastore.list_partition_names(&self.table.name)? {
            let values = self.decode_nulls(partition_name::parse_values(&name));
            if filter.matches_partition(&self.scan.partition_keys, &values)? {
                matching_names.push(name);
            }
        }

        // Only the values and descriptors are kept, because a table may have a large number of partitions.
        let mut partitions = Vec::new();
        for names in matching_names.chunks(PARTITIONS_PER_CALL) {
            for partition in metastore.get_partitions(&self.table.name, names)? {
                partitions.push((partition.values, partition.descriptor));
            }
        }
        partitions.sort_by(|(left_values, _), (right_values, _)| left_values.cmp(right_values));

        for (values, descriptor) in partitions {
            self.add_partition(values, &descriptor)?;
        }
        Ok(())
    }

    /// Adds the files of the partition with `values`, or those of the table if it has no partition keys.
    fn add_partition(&mut self, values: Vec<String>, descriptor: &StorageDescriptor) -> Result<()> {
        let directory = self.environment.resolve_location(&descriptor.location)?;
        let schema = self.build_file_schema(descriptor).context(|| &directory).map_err(|error| {
            error.with_hint("Set --export-dir to that directory, with the flags that describe the files.")
        })?;
        let schema = Arc::new(schema);
        let storage = self.environment.get_storage(&directory)?;
        let partition_values: Arc<[_]> = self.decode_nulls(values).into();

        let Some(directory_metadata) = storage.read_metadata(&directory.path)? else {
            if self.scan.partition_keys.is_empty() {
                return Ok(());
            }
            return Err(Error::new_failed(format!("the directory of a partition is missing: {directory}"))
                .with_hint("Restore the directory, drop the partition, or exclude it with --partition-filter."));
        };

        for ListedFile { path, metadata } in list_data_files(&*storage, &directory.path, directory_metadata)? {
            let location = Location { cluster: directory.cluster.clone(), path };
            let data_file = DataFile::new(
                location,
                storage.clone(),
                Some(schema.clone()),
                partition_values.clone(),
                metadata.length,
            );
            self.scan.add_file(DataFile { modified_millis: Some(metadata.modified_millis), ..data_file })?;
        }
        Ok(())
    }

    fn build_file_schema(&self, descriptor: &StorageDescriptor) -> Result<FileSchema> {
        let mut properties = table_schema::merge_properties(self.table, descriptor);
        let header_line_count = match properties.remove(HEADER_COUNT_PROPERTY) {
            Some(text) => text.trim().parse().map_err(|_| {
                Error::new_failed(format!("{HEADER_COUNT_PROPERTY} is {text:?}, which is not a number"))
            })?,
            None => 0,
        };
        let encoding = properties.remove(ENCODING_PROPERTY);
        let layout = FileLayout::from_hive_classes(&descriptor.input_format, &descriptor.serde_class, &properties)?;

        // A binary RCFile partition is read with the types that it was written with, under the table's current names.
        let mut columns = self.columns.clone();
        if layout == FileLayout::RcBinary {
            for (column, written_column) in columns.iter_mut().zip(convert_field_schemas(&descriptor.columns)) {
                column.hive_type = written_column.hive_type;
            }
        }

        Ok(FileSchema {
            layout,
            columns,
            is_from_catalog: true,
            is_positional: POSITIONAL_PARAMETERS.iter().any(|parameter| self.table.is_parameter_true(parameter)),
            header_line_count,
            encoding,
        })
    }

    fn decode_nulls(&self, values: Vec<String>) -> Vec<Option<String>> {
        values.into_iter().map(|value| (value != self.null_marker).then_some(value)).collect()
    }
}

/// Returns the columns of the table's Avro schema if it has one, and otherwise the columns in the metastore.
fn read_table_columns(table: &MetastoreTable, environment: &HadoopEnvironment) -> Result<Vec<FileField>> {
    let properties = table_schema::merge_properties(table, &table.descriptor);

    if let Some(avro_schema) = table_schema::load_avro_schema(&properties, environment)?
        && table.descriptor.serde_class.ends_with("AvroSerDe")
    {
        return Ok(parse_avro_columns(&avro_schema, false)?.into_iter().map(convert_column).collect());
    }
    Ok(convert_field_schemas(&table.descriptor.columns))
}

fn convert_field_schemas(fields: &[FieldSchema]) -> Vec<FileField> {
    table_schema::parse_columns(fields).into_iter().map(convert_column).collect()
}

/// Converts a declared column. Each TIMESTAMP variant becomes TIMESTAMP, and any other unsupported type `None`.
fn convert_column((name, declared_type): DeclaredColumn) -> FileField {
    let hive_type = match declared_type {
        Ok(hive_type) => Some(hive_type),
        Err(type_name) if type_name.starts_with("timestamp") => "timestamp".parse().ok(),
        Err(type_name) => type_name.parse().ok(),
    };

    FileField { name, hive_type }
}
