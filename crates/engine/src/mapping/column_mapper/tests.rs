//! Tests of mapping fields and partition keys to the columns `id`, `name` and `region`.

use tdferry_core::{HiveType, SourceType};
use tdferry_database::TargetColumn;

use super::*;
use crate::mapping::target_schema::DialectRules;

/// The settings of a mapper. By default no user option is set.
#[derive(Default)]
struct MapperFixture {
    field_selection: FieldSelection,
    requested_column_indices: Option<&'static [usize]>,
    partition_keys: &'static [&'static str],
    optional_key_count: usize,
    generated_column_index: Option<usize>,
    trusts_manifest: bool,
}

impl MapperFixture {
    fn map_fields(&self, file_fields: FileFields) -> Result<Vec<MappedColumn>> {
        let mut columns = ["id", "name", "region"].map(|name| TargetColumn::new(name.into(), SourceType::Varchar(9)));
        if let Some(index) = self.generated_column_index {
            columns[index].is_generated = true;
        }

        let mapper = ColumnMapper {
            field_selection: &self.field_selection,
            target: TargetSchema { name: &"customers", columns: &columns, dialect_rules: DialectRules::Generic },
            requested_column_indices: self.requested_column_indices,
            partition_keys: &build_fields(self.partition_keys),
            optional_key_count: self.optional_key_count,
            trusts_manifest: self.trusts_manifest,
        };
        mapper.map_fields(&file_fields)
    }

    #[track_caller]
    fn assert_mapping(&self, file_fields: FileFields, expected: &[MappedColumn]) {
        assert_eq!(self.map_fields(file_fields).unwrap(), expected);
    }

    #[track_caller]
    fn assert_error(&self, file_fields: FileFields, expected_fragment: &str) {
        let message = self.map_fields(file_fields).unwrap_err().to_string();
        assert!(message.contains(expected_fragment), "{message}");
    }
}

const ID: usize = 0;
const NAME: usize = 1;
const REGION: usize = 2;
const IN_COLUMN_ORDER: [MappedColumn; 3] = [map_field(0, ID), map_field(1, NAME), map_field(2, REGION)];

const fn map_field(field_index: usize, column_index: usize) -> MappedColumn {
    MappedColumn { column_index, origin: ValueOrigin::Field(field_index) }
}

fn map_key(key_index: usize, column_index: usize) -> MappedColumn {
    MappedColumn { column_index, origin: ValueOrigin::PartitionKey(key_index) }
}

fn build_fields(names: &[&str]) -> Vec<FileField> {
    names.iter().map(|&name| FileField { name: name.into(), hive_type: Some(HiveType::String) }).collect()
}

fn build_named_fields(names: &[&str]) -> FileFields {
    FileFields::Named(build_fields(names))
}

fn build_field_selection(names: &[&str]) -> FieldSelection {
    FieldSelection {
        selected_fields: Some(names.iter().map(|&name| name.into()).collect()),
        ..FieldSelection::default()
    }
}

#[test]
fn named_fields_map_by_name_ignoring_case_and_order() {
    let file_fields = build_named_fields(&["REGION", "Id"]);
    MapperFixture::default().assert_mapping(file_fields, &[map_field(0, REGION), map_field(1, ID)]);
}

#[test]
fn two_fields_for_one_column_are_rejected() {
    MapperFixture::default().assert_error(build_named_fields(&["id", "ID"]), "two fields for the column id");
}

#[test]
fn unnamed_fields_map_by_position_and_skip_generated_columns() {
    MapperFixture::default().assert_mapping(FileFields::Unnamed { count: None }, &IN_COLUMN_ORDER);

    let fixture = MapperFixture { generated_column_index: Some(ID), ..MapperFixture::default() };
    fixture.assert_mapping(FileFields::Unnamed { count: Some(2) }, &[map_field(0, NAME), map_field(1, REGION)]);
    fixture.assert_error(FileFields::Unnamed { count: Some(3) }, "3 fields without names, for 2 columns of customers");
}

#[test]
fn positional_mapping_is_not_used_if_a_name_matches_at_another_position() {
    let field_selection = FieldSelection { allows_positional_mapping: true, ..FieldSelection::default() };
    let fixture = MapperFixture { field_selection, ..MapperFixture::default() };

    fixture.assert_mapping(build_named_fields(&["a", "name", "c"]), &IN_COLUMN_ORDER);
    fixture.assert_error(build_named_fields(&["name", "b", "c"]), "field b has no column");
}

#[test]
fn manifest_names_are_ignored_under_requested_columns_unless_trusted() {
    let build_manifest = || FileFields::FromManifest(build_fields(&["id", "name"]));
    let mut fixture = MapperFixture { requested_column_indices: Some(&[NAME, ID]), ..MapperFixture::default() };
    fixture.assert_mapping(build_manifest(), &[map_field(0, NAME), map_field(1, ID)]);

    fixture.trusts_manifest = true;
    fixture.assert_mapping(build_manifest(), &[map_field(0, ID), map_field(1, NAME)]);
}

#[test]
fn requested_columns_rename_or_omit_fields() {
    let fixture = MapperFixture { requested_column_indices: Some(&[REGION, ID]), ..MapperFixture::default() };

    fixture.assert_mapping(build_named_fields(&["a", "b"]), &[map_field(0, REGION), map_field(1, ID)]);
    let file_fields = build_named_fields(&["id", "name", "extra", "region"]);
    fixture.assert_mapping(file_fields, &[map_field(0, ID), map_field(3, REGION)]);
    fixture.assert_error(build_named_fields(&["id"]), "no field for region, which --columns specifies");
}

#[test]
fn partition_key_fills_its_column_unless_a_field_does() {
    let fixture = MapperFixture { partition_keys: &["region"], ..MapperFixture::default() };

    fixture.assert_mapping(
        FileFields::Unnamed { count: Some(2) },
        &[map_field(0, ID), map_field(1, NAME), map_key(0, REGION)],
    );
    fixture.assert_mapping(build_named_fields(&["id", "name", "region"]), &IN_COLUMN_ORDER);
}

#[test]
fn partition_key_without_column_is_rejected_unless_optional() {
    let mut fixture = MapperFixture { partition_keys: &["day", "region"], ..MapperFixture::default() };
    fixture.assert_error(build_named_fields(&["id"]), "partition key day has no column in customers");

    fixture.optional_key_count = 1;
    fixture.assert_mapping(build_named_fields(&["id"]), &[map_field(0, ID), map_key(1, REGION)]);
}

#[test]
fn unmapped_field_is_rejected_unless_it_is_the_reject_reason() {
    let fixture = MapperFixture::default();

    fixture.assert_error(build_named_fields(&["id", "town"]), "field town has no column in customers");
    fixture.assert_error(build_named_fields(&["id", ""]), "field 2, which has no name, has no column");
    fixture.assert_error(FileFields::Named(vec![FileField { name: "tags".into(), hive_type: None }]), "tags is nested");
    fixture.assert_mapping(build_named_fields(&[REJECT_REASON_COLUMN, "id"]), &[map_field(1, ID)]);
}

#[test]
fn header_may_have_unmapped_fields_only_if_it_names_every_column() {
    let fixture = MapperFixture::default();

    fixture.assert_mapping(FileFields::FromHeader(build_fields(&["id", "name", "region", "note"])), &IN_COLUMN_ORDER);
    fixture.assert_error(FileFields::FromHeader(build_fields(&["id", "name", "regoin"])), "regoin has no column");
}

#[test]
fn selected_fields_and_keys_fill_the_columns_in_order() {
    let mut fixture = MapperFixture { partition_keys: &["area"], ..MapperFixture::default() };
    let build_file_fields = || build_named_fields(&["a", "b", "c"]);

    fixture.field_selection = build_field_selection(&["c", "a", "area"]);
    fixture.assert_mapping(build_file_fields(), &[map_field(2, ID), map_field(0, NAME), map_key(0, REGION)]);

    for (selected_names, expected_fragment) in [
        (&["a", "b"][..], "2 field(s) are specified for 3 column(s)"),
        (&["a", "b", "x"], "no field x"),
        (&["a", "b", "a"], "the field a is specified twice"),
    ] {
        fixture.field_selection = build_field_selection(selected_names);
        fixture.assert_error(build_file_fields(), expected_fragment);
    }
}
