//! The rules for TDCH's flags, and the mapping of TDCH's Hadoop properties to those flags.

use tdferry_core::{Error, Result, identifiers};
use tdferry_database::TableName;

use super::{
    command_line::CommandLine,
    reasons::{AUTOMATIC_BATCHING, AUTOMATIC_DICTIONARY_VIEWS, AUTOMATIC_STAGING, EXPORT_READS_NO_TABLE, NO_JAVA},
    rule::{
        FlagAction::{Ignore, Reject, Rename, Switch, Translate},
        FlagRule, build_export_rule, build_import_rule, build_rule, parse_bool,
    },
};
use crate::value_parsers::parse_hive_schema;

const SELF_DESCRIBING_INPUT: &str = "The format and schema are read from the files or their Hive table.";

/// A value for one of TDCH's flags, given as a flag or as a property.
pub struct TdchSetting {
    /// The name of the flag, in lower case and without dashes.
    pub name: String,
    /// The verbatim name of the flag or property.
    pub raw_name: String,
    /// The verbatim value.
    pub value: String,
}

/// The rules for TDCH. They are applied in this order, so that a rule can inspect the flags that earlier rules added.
pub const TDCH_RULES: &[FlagRule] = &[
    build_rule("url", Rename("connect")),
    build_rule("username", Rename("username")),
    build_rule("password", Rename("password")),
    build_rule("queryband", Rename("query-band")),
    build_rule("nummappers", Rename("num-mappers")),
    build_import_rule(
        "jobtype",
        Translate("`hdfs` is the default. `hive` and `hcat` are `--hive-import`", translate_job_type),
    ),
    build_export_rule("jobtype", Translate("`hdfs`, `hive` or `hcat`", validate_job_type)),
    build_import_rule("fileformat", Translate("The format flag, such as `--as-textfile`", translate_file_format)),
    build_export_rule(
        "fileformat",
        Translate("Validated only. Each file's format is detected from its content", validate_file_format),
    ),
    build_rule(
        "method",
        Translate("`--split-method`. The FastExport and FastLoad methods are `--transport auto`", translate_method),
    ),
    build_import_rule("sourcetable", Rename("table")),
    build_import_rule("sourcedatabase", Translate("The database of `-sourcetable`", qualify_table)),
    build_import_rule("sourceconditions", Translate("`--where`", translate_conditions)),
    build_import_rule("sourcequery", Rename("query")),
    build_import_rule("sourcefieldnames", Rename("columns")),
    build_import_rule("splitbycolumn", Rename("split-by")),
    build_import_rule("accesslock", Switch("relaxed-isolation")),
    build_import_rule("targettable", Rename("hive-table")),
    build_import_rule("targetdatabase", Rename("hive-database")),
    build_import_rule(
        "targetpaths",
        Translate("`--target-dir`, or the location of a new Hive table", translate_target_path),
    ),
    build_import_rule("targettableschema", Rename("hive-schema")),
    build_import_rule(
        "targetpartitionschema",
        Translate("`--partition-by`, with the given column types", translate_partition_schema),
    ),
    build_import_rule("targetfieldnames", Rename("target-columns")),
    build_import_rule("avroschemafile", Rename("avro-schema-file")),
    build_export_rule("sourcetable", Rename("hive-table")),
    build_export_rule("sourcedatabase", Rename("hive-database")),
    build_export_rule("sourcepaths", Translate("`--export-dir`. Conflicts with `-sourcetable`", translate_source_path)),
    build_export_rule("sourcetableschema", Translate("`--field-names`", translate_source_schema)),
    build_export_rule("sourcepartitionschema avroschemafile", Ignore(SELF_DESCRIBING_INPUT)),
    build_export_rule("sourcefieldnames", Rename("source-columns")),
    build_export_rule("targettable", Rename("table")),
    build_export_rule("targetdatabase", Translate("The database of `-targettable`", qualify_table)),
    build_export_rule("targetfieldnames", Rename("columns")),
    build_export_rule("truncate", Switch("truncate")),
    build_rule(
        "separator",
        Translate("`--fields-terminated-by`", |line, value| add_text_flag(line, "fields-terminated-by", value)),
    ),
    build_rule(
        "lineseparator",
        Translate("`--lines-terminated-by`", |line, value| add_text_flag(line, "lines-terminated-by", value)),
    ),
    build_rule("enclosedby", Translate("`--enclosed-by`", |line, value| add_text_flag(line, "enclosed-by", value))),
    build_rule("escapedby", Translate("`--escaped-by`", |line, value| add_text_flag(line, "escaped-by", value))),
    build_rule("nullstring", Translate("`--null-string`", |line, value| add_text_flag(line, "null-string", value))),
    build_rule(
        "nullnonstring",
        Translate("`--null-non-string`", |line, value| add_text_flag(line, "null-non-string", value)),
    ),
    build_rule("sourcedateformat", Rename("date-format")),
    build_rule("sourcetimeformat", Rename("time-format")),
    build_rule("sourcetimestampformat", Rename("timestamp-format")),
    build_rule("targetdateformat", Rename("output-date-format")),
    build_rule("targettimeformat", Rename("output-time-format")),
    build_rule("targettimestampformat", Rename("output-timestamp-format")),
    build_rule("sourcetimezoneid", Rename("from-time-zone")),
    build_rule("targettimezoneid", Rename("to-time-zone")),
    build_export_rule("stringtruncate", Switch("truncate-strings")),
    build_import_rule(
        "stringtruncate",
        Translate("`true` is ignored, because an import never truncates a string", ignore_string_truncation),
    ),
    build_export_rule(
        "errorlimit",
        Translate(
            "`--max-errors`, with rejected rows in `tdferry-rejects/TABLE`. 0 allows none",
            translate_error_limit,
        ),
    ),
    build_export_rule("stagedatabase", Rename("staging-database")),
    build_import_rule("stagedatabase errorlimit", Ignore(AUTOMATIC_STAGING)),
    build_export_rule("accesslock", Ignore(EXPORT_READS_NO_TABLE)),
    build_rule(
        "forcestage stagetablename keepstagetable numpartitionsinstaging errortablename errortabledatabase",
        Ignore(AUTOMATIC_STAGING),
    ),
    build_rule("batchsize throttlemappers minmappers", Ignore(AUTOMATIC_BATCHING)),
    build_rule("usexviews usexview", Ignore(AUTOMATIC_DICTIONARY_VIEWS)),
    build_rule(
        "classname fastloadsockethost fastloadsocketport fastloadsockettimeout fastexportsockethost \
         fastexportsocketport debugoption",
        Ignore(NO_JAVA),
    ),
    build_rule(
        "sourcerecordschema targetrecordschema",
        Reject("A record schema requires Java converter classes. Specify -targettableschema, or cast in -sourcequery."),
    ),
];

/// Returns the name of the TDCH flag that the property `key` maps to, or `None` if `key` is not a TDCH property.
///
/// For example, `tdch.output.teradata.stage.database` and `teradata.db.output.stage.database` map to `stagedatabase`.
pub fn map_property_to_flag_name(key: &str, command_line: &CommandLine<'_>) -> Option<String> {
    let suffix = strip_any_prefix(key, &["tdch.", "teradata.db."])?;
    let qualified_suffix = strip_any_prefix(suffix, &["input.", "output."]).unwrap_or(suffix);
    let unqualified_suffix =
        strip_any_prefix(qualified_suffix, &["teradata.", "hdfs.", "hive."]).unwrap_or(qualified_suffix);

    let to_flag_name = |suffix: &str| suffix.replace('.', "").to_ascii_lowercase();
    let unqualified_name = to_flag_name(unqualified_suffix);

    let irregular_name = find_irregular_flag_name(&to_flag_name(qualified_suffix), command_line)
        .or_else(|| find_irregular_flag_name(&unqualified_name, command_line));
    Some(irregular_name.unwrap_or(unqualified_name))
}

fn strip_any_prefix<'a>(text: &'a str, prefixes: &[&str]) -> Option<&'a str> {
    prefixes.iter().find_map(|prefix| text.strip_prefix(prefix))
}

/// Returns the flag name for `property_name`, a property suffix without dots, if the two names differ.
fn find_irregular_flag_name(property_name: &str, command_line: &CommandLine<'_>) -> Option<String> {
    let teradata_role = if command_line.is_export() { "target" } else { "source" };
    let hadoop_role = if command_line.is_export() { "source" } else { "target" };

    let flag_name = match property_name {
        "teradataconditions" => "sourceconditions".into(),
        "teradataquery" => "sourcequery".into(),
        "teradatatable" => format!("{teradata_role}table"),
        "teradatadatabase" => format!("{teradata_role}database"),
        "teradatafieldnames" => format!("{teradata_role}fieldnames"),
        "hivetable" => format!("{hadoop_role}table"),
        "hivedatabase" => format!("{hadoop_role}database"),
        "hivefieldnames" => format!("{hadoop_role}fieldnames"),
        "hivetableschema" => format!("{hadoop_role}tableschema"),
        "hivepartitionschema" => format!("{hadoop_role}partitionschema"),
        "hdfspaths" | "hivepaths" => format!("{hadoop_role}paths"),
        "jdbcurl" => "url".into(),
        "jdbcusername" => "username".into(),
        "jdbcpassword" => "password".into(),
        _ => return None,
    };
    Some(flag_name)
}

fn is_hive_job_type(job_type: &str) -> Result<bool> {
    match job_type.to_ascii_lowercase().as_str() {
        "hdfs" => Ok(false),
        "hive" | "hcat" => Ok(true),
        _ => Err(Error::new_usage("expected hdfs, hive or hcat")),
    }
}

fn translate_job_type(command_line: &mut CommandLine<'_>, job_type: &str) -> Result<()> {
    if is_hive_job_type(job_type)? {
        command_line.add_switch("hive-import")?;
    }
    Ok(())
}

fn validate_job_type(_command_line: &mut CommandLine<'_>, job_type: &str) -> Result<()> {
    is_hive_job_type(job_type)?;
    Ok(())
}

/// Returns the native switch for TDCH's `file_format`.
fn map_file_format(file_format: &str) -> Result<&'static str> {
    match file_format.to_ascii_lowercase().trim_end_matches("file") {
        "text" => Ok("as-textfile"),
        "sequence" => Ok("as-sequencefile"),
        "rc" => Ok("as-rcfile"),
        "orc" => Ok("as-orcfile"),
        "avro" => Ok("as-avrodatafile"),
        "parquet" => Ok("as-parquetfile"),
        _ => Err(Error::new_usage("expected textfile, sequencefile, rcfile, orcfile, avrofile or parquet")),
    }
}

fn translate_file_format(command_line: &mut CommandLine<'_>, file_format: &str) -> Result<()> {
    command_line.add_switch(map_file_format(file_format)?)
}

fn validate_file_format(_command_line: &mut CommandLine<'_>, file_format: &str) -> Result<()> {
    map_file_format(file_format)?;
    Ok(())
}

/// Translates TDCH's `method` into a split method or a default transport.
pub fn translate_method(command_line: &mut CommandLine<'_>, method: &str) -> Result<()> {
    let method = method.to_ascii_lowercase();

    if command_line.is_export() {
        match method.as_str() {
            "batch.insert" => {}
            "internal.fastload" | "multiple.fastload" => command_line.add_default("transport", Some("auto")),
            _ => {
                return Err(Error::new_usage(
                    "expected batch.insert, internal.fastload or multiple.fastload for an export",
                ));
            }
        }
    } else if method == "internal.fastexport" {
        command_line.add_default("transport", Some("auto"));
    } else if let Some(split_method @ ("hash" | "value" | "partition" | "amp")) = method.strip_prefix("split.by.") {
        command_line.add_value("split-method", split_method)?;
    } else {
        return Err(Error::new_usage(
            "expected split.by.hash, split.by.value, split.by.partition, split.by.amp or internal.fastexport \
             for an import",
        ));
    }
    Ok(())
}

/// Qualifies the value of `--table` with `database`, unless the value is already qualified.
pub fn qualify_table(command_line: &mut CommandLine<'_>, database: &str) -> Result<()> {
    let Some(table) = command_line.remove_flag("table") else {
        return Err(Error::new_usage("the flag sets the database of a table, but no table is specified")
            .with_hint("Specify the database in the query, or in the URL."));
    };

    let is_qualified = table.parse::<TableName>()?.database.is_some();
    let qualified_table = if is_qualified { table } else { format!("{database}.{table}") };

    command_line.add_value("table", &qualified_table)
}

fn translate_conditions(command_line: &mut CommandLine<'_>, conditions: &str) -> Result<()> {
    if conditions.trim().is_empty() {
        return Err(Error::new_usage("the condition is empty").with_hint("Omit the flag to import every row."));
    }
    command_line.add_value("where", conditions)
}

fn translate_target_path(command_line: &mut CommandLine<'_>, path: &str) -> Result<()> {
    if command_line.has_flag("hive-import") && command_line.has_flag("hive-table") {
        return command_line.add_value("external-table-dir", path);
    }

    // A Hive job without a table name writes files in Hive's format and registers no table.
    if command_line.remove_flag("hive-import").is_some() {
        command_line.add_switch("for-hive")?;
    }
    command_line.add_value("target-dir", path)
}

fn translate_source_path(command_line: &mut CommandLine<'_>, path: &str) -> Result<()> {
    if command_line.has_flag("hive-table") {
        return Err(Error::new_usage("the flag conflicts with -sourcetable")
            .with_hint("Use either -sourcetable or -sourcepaths."));
    }

    command_line.remove_flag("hive-database");
    command_line.add_value("export-dir", path)
}

fn translate_source_schema(command_line: &mut CommandLine<'_>, schema: &str) -> Result<()> {
    if command_line.has_flag("hive-table") {
        return Ok(());
    }
    command_line.add_value("field-names", &format_column_names(schema)?)
}

/// Returns the column names of the Hive `schema`, quoted and separated by commas.
fn format_column_names(schema: &str) -> Result<String> {
    let quoted_names: Vec<String> =
        parse_hive_schema(schema)?.iter().map(|(name, _)| format!("\"{}\"", name.replace('"', "\"\""))).collect();

    Ok(quoted_names.join(","))
}

fn translate_partition_schema(command_line: &mut CommandLine<'_>, partition_schema: &str) -> Result<()> {
    command_line.add_value("partition-by", &format_column_names(partition_schema)?)?;

    if let Some(table_schema) = command_line.remove_flag("hive-schema") {
        return command_line.add_value("hive-schema", &format!("{table_schema},{partition_schema}"));
    }
    for (name, hive_type) in parse_hive_schema(partition_schema)? {
        command_line.add_value("map-column-hive", &format!("{name}={hive_type}"))?;
    }
    Ok(())
}

/// Adds the text format flag `name`, or its `input-` counterpart for an export.
fn add_text_flag(command_line: &mut CommandLine<'_>, name: &str, value: &str) -> Result<()> {
    if !command_line.is_export() {
        return command_line.add_value(name, value);
    }
    if command_line.has_flag("hive-table") {
        command_line.record_ignored_argument("the text format flags", SELF_DESCRIBING_INPUT);
        return Ok(());
    }
    command_line.add_value(&format!("input-{name}"), value)
}

fn ignore_string_truncation(command_line: &mut CommandLine<'_>, value: &str) -> Result<()> {
    if parse_bool(value)? {
        let reason = "An import fails on a string that is too long, and reports the column.";
        command_line.record_ignored_argument("-stringtruncate", reason);
    }
    Ok(())
}

fn translate_error_limit(command_line: &mut CommandLine<'_>, error_limit: &str) -> Result<()> {
    let directory_name = identifiers::to_hive_table_name(command_line.get_value("table").unwrap_or_default());

    command_line.add_default("reject-dir", Some(&format!("tdferry-rejects/{directory_name}")));
    command_line.add_value("max-errors", error_limit)
}
