//! Tests of the mapping from source columns to a new or an existing table.

use tdferry_core::{Column, HiveType, Result, SourceType, text_format::DateTimeFormats};
use tdferry_database::{SourceRelation, SourceSelection, TableName};
use tdferry_formats::{FileLayout, FormatOptions, HiveProperties};
use tdferry_hadoop::{
    HiveTableName,
    metastore::{MetastoreTable, StorageDescriptor},
};
use tdferry_storage::Location;
use tdferry_table::metastore::{DeclaredColumn, HiveTableSchema};

use super::{ColumnLayout, map_columns};
use crate::import::job::{ColumnNameOptions, HiveOptions, IfTableExists, TableSpec};

const ID: (&str, HiveType) = ("id", HiveType::Int);
const ORDER_DATE: (&str, HiveType) = ("order_date", HiveType::Date);
const AMOUNT: (&str, HiveType) = ("amount", HiveType::Decimal { precision: 10, scale: 2 });

fn build_spec() -> TableSpec {
    let name = TableName { database: None, table: "ORDERS".into() };

    TableSpec {
        connection: None,
        selection: SourceSelection::from_source(SourceRelation::Table { name, filter: None }),
        type_overrides: Vec::new(),
        format: FormatOptions::default(),
        uses_hive_text_rules: true,
        hive: HiveOptions {
            table: HiveTableName { database: None, name: "orders".into() },
            partitions: Vec::new(),
            if_exists: IfTableExists::Load,
            external_directory: None,
            properties: HiveProperties::new(),
            creates_database: false,
            evolves_schema: false,
        },
        column_names: ColumnNameOptions::default(),
        datetime_formats: DateTimeFormats::default(),
    }
}

fn build_table(columns: &[(&str, HiveType)], keys: &[(&str, HiveType)]) -> HiveTableSchema {
    let to_declared = |&(name, hive_type): &(&str, HiveType)| -> DeclaredColumn { (name.to_owned(), Ok(hive_type)) };

    HiveTableSchema {
        definition: MetastoreTable::new_external(
            build_spec().hive.table,
            StorageDescriptor::default(),
            Vec::new(),
            false,
        ),
        table_location: Location { cluster: None, path: "/warehouse/orders".into() },
        layout: FileLayout::Orc,
        properties: HiveProperties::new(),
        columns: columns.iter().map(to_declared).collect(),
        partition_keys: keys.iter().map(to_declared).collect(),
        can_add_columns: true,
    }
}

/// Maps a source with the columns ID, ORDER_DATE and AMOUNT.
fn map_orders(spec: &TableSpec, existing_table: Option<&HiveTableSchema>) -> Result<ColumnLayout> {
    let source_columns = vec![
        Column::new("ID", SourceType::Integer).source,
        Column::new("ORDER_DATE", SourceType::Date).source,
        Column::new("AMOUNT", SourceType::Decimal { precision: 10, scale: 2 }).source,
    ];

    map_columns(spec, &spec.format.to_file_format(true)?, existing_table, source_columns)
}

fn list_columns(layout: &ColumnLayout) -> Vec<(&str, HiveType)> {
    layout.columns.iter().map(|column| (column.name.as_str(), column.hive_type)).collect()
}

#[track_caller]
fn assert_fails_with(result: Result<ColumnLayout>, expected_fragment: &str) {
    let message = result.unwrap_err().message();
    assert!(message.contains(expected_fragment), "{message}");
}

#[test]
fn type_override_changes_only_the_named_column() {
    let spec = TableSpec { type_overrides: vec![("Amount".into(), HiveType::String)], ..build_spec() };

    let layout = map_orders(&spec, None).unwrap();

    assert_eq!(list_columns(&layout), [ID, ORDER_DATE, ("amount", HiveType::String)]);
}

#[test]
fn invalid_type_overrides_fail() {
    let map_with = |type_overrides| map_orders(&TableSpec { type_overrides, ..build_spec() }, None);

    assert_fails_with(map_with(vec![("total".into(), HiveType::String)]), "total");
    assert_fails_with(map_with(vec![("id".into(), HiveType::Date)]), "cannot map ID");
    assert_fails_with(map_with(vec![("id".into(), HiveType::String), ("ID".into(), HiveType::BigInt)]), "two types");
}

#[test]
fn dynamic_partition_column_follows_the_file_columns() {
    let mut spec = build_spec();
    spec.hive.partitions = vec![("Region".into(), Some("eu".into())), ("order_date".into(), None)];

    let layout = map_orders(&spec, None).unwrap();

    let keys: Vec<_> = layout.keys.iter().map(|key| (key.name.as_str(), key.hive_type, key.column_index)).collect();
    assert_eq!(list_columns(&layout), [ID, AMOUNT, ORDER_DATE]);
    assert_eq!(keys, [("region", HiveType::String, None), ("order_date", HiveType::Date, Some(2))]);
}

#[test]
fn partitioning_by_every_column_fails() {
    let mut spec = build_spec();
    spec.hive.partitions = ["id", "order_date", "amount"].map(|name| (name.to_owned(), None)).into();

    assert_fails_with(map_orders(&spec, None), "every column is a partition key");
}

#[test]
fn existing_table_determines_order_types_and_keys() {
    let table = build_table(&[AMOUNT, ("id", HiveType::BigInt)], &[ORDER_DATE]);

    let layout = map_orders(&build_spec(), Some(&table)).unwrap();

    assert_eq!(list_columns(&layout), [AMOUNT, ("id", HiveType::BigInt), ORDER_DATE]);
    assert_eq!(layout.keys[0].column_index, Some(2));
    assert_eq!(layout.added_column_count, 0);
}

#[test]
fn error_lists_every_mismatch_with_the_existing_table() {
    let table =
        build_table(&[("id", HiveType::Date), ORDER_DATE, ("note", HiveType::String)], &[("region", HiveType::String)]);

    for expected_fragment in [
        "region: a partition key with no column",
        "id: INTEGER in the source cannot be converted",
        "note: only in the table",
        "amount: only in the source",
    ] {
        assert_fails_with(map_orders(&build_spec(), Some(&table)), expected_fragment);
    }
}

#[test]
fn partition_key_that_the_table_lacks_fails() {
    let mut spec = build_spec();
    spec.hive.partitions = vec![("region".into(), Some("eu".into()))];

    assert_fails_with(map_orders(&spec, Some(&build_table(&[ID, AMOUNT], &[ORDER_DATE]))), "not partitioned by region");
}

#[test]
fn schema_evolution_adds_new_columns_before_the_partition_columns() {
    let mut spec = build_spec();
    spec.hive.evolves_schema = true;
    let table = build_table(&[AMOUNT], &[ORDER_DATE]);

    let layout = map_orders(&spec, Some(&table)).unwrap();

    assert_eq!(list_columns(&layout), [AMOUNT, ID, ORDER_DATE]);
    assert_eq!(layout.added_column_count, 1);
    assert_fails_with(
        map_orders(&spec, Some(&HiveTableSchema { can_add_columns: false, ..table })),
        "id: only in the source",
    );
}

#[test]
fn matching_by_position_applies_unless_a_name_conflicts() {
    let mut spec = build_spec();
    spec.column_names.matches_by_position = true;
    let renamed_columns = [("order_id", HiveType::Int), ("day", HiveType::Date), AMOUNT];
    let reordered_columns = [AMOUNT, ORDER_DATE, ID];

    for columns in [renamed_columns, reordered_columns] {
        let layout = map_orders(&spec, Some(&build_table(&columns, &[]))).unwrap();

        assert_eq!(list_columns(&layout), columns);
    }
}
