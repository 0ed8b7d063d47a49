//! Generates Hive's `CREATE TABLE` script. This is the only module that quotes Hive identifiers and strings.

use crate::metastore::{EXTERNAL_PARAMETER, FieldSchema, HiveTableName, MetastoreTable, ParameterMap};

/// Returns the script that creates `table` in the file format `stored_as`.
///
/// If `discovers_partitions` is true, the script also registers the partitions that exist in the table's directory.
pub fn build_create_table_script(table: &MetastoreTable, stored_as: &str, discovers_partitions: bool) -> String {
    let table_name = quote_table_name(&table.name);
    let descriptor = &table.descriptor;
    let is_partitioned = !table.partition_keys.is_empty();

    let columns = format_columns(&descriptor.columns);
    let mut clauses = vec![format!("CREATE EXTERNAL TABLE IF NOT EXISTS {table_name} {columns}")];
    if is_partitioned {
        clauses.push(format!("PARTITIONED BY {}", format_columns(&table.partition_keys)));
    }
    // Spark ignores NULL DEFINED AS, so the row format is given as SerDe properties.
    if let Some(properties) = format_properties(&descriptor.serde_parameters) {
        clauses.push(format!("ROW FORMAT SERDE {}", quote_string(&descriptor.serde_class)));
        clauses.push(format!("WITH SERDEPROPERTIES {properties}"));
    }
    clauses.push(format!("STORED AS {stored_as}"));
    if !descriptor.location.is_empty() {
        clauses.push(format!("LOCATION {}", quote_string(&descriptor.location)));
    }
    if let Some(properties) = format_properties(&table.parameters) {
        clauses.push(format!("TBLPROPERTIES {properties}"));
    }

    let mut script = format!("{};\n", clauses.join("\n"));
    if is_partitioned && discovers_partitions {
        script += &format!("MSCK REPAIR TABLE {table_name};\n");
    }
    script
}

fn format_columns(columns: &[FieldSchema]) -> String {
    let definitions: Vec<_> = columns.iter().map(format_column).collect();

    format_list(&definitions)
}

fn format_column(column: &FieldSchema) -> String {
    let definition = format!("{} {}", quote_identifier(&column.name), column.type_name.to_uppercase());

    match &column.comment {
        Some(comment) => format!("{definition} COMMENT {}", quote_string(comment)),
        None => definition,
    }
}

/// Formats `parameters` except `EXTERNAL`, which the statement implies. Returns `None` if there are no others.
fn format_properties(parameters: &ParameterMap) -> Option<String> {
    let assignments: Vec<_> = parameters
        .iter()
        .filter(|(key, _)| *key != EXTERNAL_PARAMETER)
        .map(|(key, value)| format!("{} = {}", quote_string(key), quote_string(value)))
        .collect();

    (!assignments.is_empty()).then(|| format_list(&assignments))
}

/// Formats `items` in parentheses, one per line.
fn format_list(items: &[String]) -> String {
    format!("(\n  {}\n)", items.join(",\n  "))
}

fn quote_table_name(table_name: &HiveTableName) -> String {
    match &table_name.database {
        Some(database) => format!("{}.{}", quote_identifier(database), quote_identifier(&table_name.name)),
        None => quote_identifier(&table_name.name),
    }
}

fn quote_identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Formats `text` as a string literal.
///
/// Hive's clients split a script at `;` and substitute `${...}` even inside quotes, so both are escaped in octal.
fn quote_string(text: &str) -> String {
    let mut literal = String::from("'");

    for (offset, character) in text.char_indices() {
        if matches!(character, '\'' | '\\') {
            literal.extend(['\\', character]);
        } else if character.is_ascii_control() || character == ';' || text[offset..].starts_with("${") {
            literal += &format!("\\{:03o}", u32::from(character));
        } else {
            literal.push(character);
        }
    }

    literal.push('\'');
    literal
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn string_literal_escapes_quotes_separators_and_variables() {
        assert_eq!(quote_string("it's \\ ${x}; $1\u{1}"), r"'it\'s \\ \044{x}\073 $1\001'");
    }
}
