//! The rules for Sqoop's flags that are not native flags, and for its connectors' flags after `--`.

use tdferry_core::{Error, Result, identifiers};

use super::{
    command_line::CommandLine,
    hadoop_options::add_yarn_property,
    reasons::{AUTOMATIC_BATCHING, AUTOMATIC_DICTIONARY_VIEWS, AUTOMATIC_STAGING, EXPORT_READS_NO_TABLE, NO_JAVA},
    rule::{
        FlagAction::{Ignore, Reject, Rename, Translate},
        FlagRule, build_export_rule, build_import_rule, build_rule,
    },
    tdch_flags::{qualify_table, translate_method},
};
use crate::value_parsers::parse_type_overrides;

/// The rules for the flags of Sqoop itself.
pub const SQOOP_RULES: &[FlagRule] = &[
    build_rule(
        "driver connection-manager hadoop-home hadoop-mapred-home hive-home hcatalog-home outdir bindir package-name \
         class-name jar-file oracle-escaping-disabled escape-mapping-column-names skip-dist-cache! throw-on-error!",
        Ignore(NO_JAVA),
    ),
    build_rule("mapreduce-job-name", Translate("`-Dmapreduce.job.name`", translate_job_name)),
    build_rule("fetch-size direct! direct-split-size batch! split-limit", Ignore(AUTOMATIC_BATCHING)),
    build_rule("temporary-rootdir", Ignore("Files are staged next to the target directory.")),
    build_rule(
        "metadata-transaction-isolation-level",
        Ignore("The catalog is read with the isolation level of the database's dictionary views."),
    ),
    build_rule(
        "hs2-url hs2-user hs2-keytab hive-user",
        Ignore("Tables are registered through the metastore, as the user who runs the job."),
    ),
    build_rule(
        "validator validation-threshold validation-failurehandler",
        Ignore("--validate fails the job on any difference."),
    ),
    build_import_rule("autoreset-to-one-mapper!", Ignore("A source with no key is always read by one session.")),
    build_import_rule(
        "input-fields-terminated-by input-lines-terminated-by input-escaped-by input-enclosed-by \
         input-optionally-enclosed-by input-null-string input-null-non-string",
        Ignore("An import reads no text files."),
    ),
    build_import_rule(
        "map-column-java",
        Translate(
            "`--map-column-hive` with the equivalent Hive type, unless that flag already maps the column",
            translate_java_types,
        ),
    ),
    build_export_rule("map-column-java", Ignore("Each value is checked against the type of its target column.")),
    build_export_rule("validate!", Ignore("An export always verifies the row count before it commits.")),
    build_export_rule("relaxed-isolation!", Ignore(EXPORT_READS_NO_TABLE)),
    build_export_rule(
        "null-string null-non-string hive-drop-import-delims! hive-delims-replacement",
        Ignore("An export writes no data files."),
    ),
    build_export_rule(
        "mysql-delimiters!",
        Translate("`,` separates fields, `\\` escapes and `'` encloses", translate_mysql_delimiters),
    ),
    build_export_rule(
        "call",
        Reject("Procedure calls cannot be made atomic. Export to a table, then call the procedure with tdferry eval."),
    ),
    build_rule(
        "meta-connect meta-username meta-password",
        Reject("Saved jobs are stored in --state-dir. Migrate Sqoop's saved jobs with tdferry job --import."),
    ),
    build_rule(
        "hbase-table column-family hbase-row-key hbase-create-table! hbase-bulkload! hbase-null-incremental-mode \
         accumulo-table accumulo-column-family accumulo-row-key accumulo-visibility accumulo-create-table! \
         accumulo-batch-size accumulo-max-latency accumulo-zookeepers accumulo-instance accumulo-user \
         accumulo-password",
        Reject(
            "tdferry writes only to HDFS and Hive. Import into a Hive table, then load HBase or Accumulo from Hive.",
        ),
    ),
];

/// The rules for the Cloudera connector. The Hortonworks connector uses TDCH's flags with two dashes.
pub const CONNECTOR_RULES: &[FlagRule] = &[
    build_rule("input-method output-method", Translate("Same as TDCH's `-method`", translate_method)),
    build_export_rule("staging-database", Rename("staging-database")),
    build_import_rule("staging-database", Ignore(AUTOMATIC_STAGING)),
    build_rule(
        "staging-table staging-force! force-staging! keep-staging-table! num-partitions-for-staging-table \
         error-table error-database",
        Ignore(AUTOMATIC_STAGING),
    ),
    build_rule("batch-size", Ignore(AUTOMATIC_BATCHING)),
    build_rule("skip-xview! skip-xviews!", Ignore(AUTOMATIC_DICTIONARY_VIEWS)),
    build_rule("fastload-socket-hostname fastload-socket-port fastload-socket-timeout", Ignore(NO_JAVA)),
    build_import_rule(
        "access-lock!",
        Translate("`--relaxed-isolation`", |command_line, _| command_line.add_switch("relaxed-isolation")),
    ),
    build_export_rule("access-lock!", Ignore(EXPORT_READS_NO_TABLE)),
    build_import_rule("date-format", Rename("output-date-format")),
    build_import_rule("time-format", Rename("output-time-format")),
    build_import_rule("timestamp-format", Rename("output-timestamp-format")),
    build_rule("schema", Translate("The database of `--table`", qualify_table)),
];

fn translate_job_name(command_line: &mut CommandLine<'_>, job_name: &str) -> Result<()> {
    add_yarn_property(command_line, "--mapreduce-job-name", "mapreduce.job.name", job_name)
}

/// Adds a `--map-column-hive` for each `COLUMN=TYPE` in `mappings` whose column has no type override yet.
fn translate_java_types(command_line: &mut CommandLine<'_>, mappings: &str) -> Result<()> {
    let hive_mappings: Vec<String> = command_line
        .resolve_flags()
        .into_iter()
        .filter(|flag| flag.name == "map-column-hive")
        .filter_map(|flag| flag.value)
        .collect();
    let hive_overrides = parse_type_overrides(&hive_mappings.join(","))?;

    for mapping in mappings.split(',').filter(|mapping| !mapping.trim().is_empty()) {
        let (column, java_class) = mapping.rsplit_once('=').ok_or_else(|| Error::new_usage("expected COLUMN=TYPE"))?;
        let Some(hive_type) = map_java_class(java_class)? else {
            continue;
        };

        if !hive_overrides.iter().any(|(name, _)| identifiers::eq_ignore_case(name, column.trim())) {
            command_line.add_value("map-column-hive", &format!("{column}={hive_type}"))?;
        }
    }
    Ok(())
}

/// Returns the Hive type for `java_class`, or `None` if the column's default Hive type needs no override.
fn map_java_class(java_class: &str) -> Result<Option<&'static str>> {
    let hive_type = match java_class.trim().rsplit('.').next().unwrap_or_default() {
        "String" => "STRING",
        "Integer" => "INT",
        "Long" => "BIGINT",
        "Float" => "FLOAT",
        "Double" => "DOUBLE",
        "Boolean" => "BOOLEAN",
        "Date" => "DATE",
        "Timestamp" => "TIMESTAMP",
        "BigDecimal" | "Time" | "BytesWritable" => return Ok(None),
        simple_name => {
            return Err(Error::new_usage(format!("{simple_name} is not a Java type that Sqoop maps"))
                .with_hint("Use --map-column-hive instead."));
        }
    };
    Ok(Some(hive_type))
}

fn translate_mysql_delimiters(command_line: &mut CommandLine<'_>, _value: &str) -> Result<()> {
    command_line.add_default("input-fields-terminated-by", Some(","));
    command_line.add_default("input-escaped-by", Some(r"\\"));
    command_line.add_default("input-optionally-enclosed-by", Some("'"));
    Ok(())
}
