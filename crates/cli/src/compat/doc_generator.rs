//! Generates docs/compatibility.md from the rule tables, and tests that the committed file is up to date.

use std::fs;

use clap::CommandFactory;

use super::{
    hadoop_options,
    reasons::NO_JAVA,
    rule::{FlagAction, FlagRule, RuleScope},
    sqoop_flags::{CONNECTOR_RULES, SQOOP_RULES},
    tdch_flags::TDCH_RULES,
};
use crate::{clap_support::find_flag, flags::Cli};

const DOCUMENT_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/compatibility.md");

/// Formats `names` as a comma-separated list of code spans that each start with `prefix`.
fn format_names<'a>(prefix: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{prefix}{name}`")).collect::<Vec<_>>().join(", ")
}

fn format_rule_table(rules: &[FlagRule], dashes: &str) -> String {
    let mut table = String::from("| Flag | Only for | Status | Meaning |\n|---|---|---|---|\n");

    for rule in rules {
        let scope = match rule.scope {
            RuleScope::All => "",
            RuleScope::Import => "import",
            RuleScope::Export => "export",
        };
        let status_and_meaning = match rule.action {
            FlagAction::Rename(name) | FlagAction::Switch(name) => format!("Supported | `--{name}`"),
            FlagAction::Translate(description, _) => format!("Supported | {description}"),
            FlagAction::Ignore(reason) => format!("Ignored | {reason}"),
            FlagAction::Reject(hint) => format!("Rejected | {hint}"),
        };
        table += &format!("| {} | {scope} | {status_and_meaning} |\n", format_names(dashes, rule.iter_names()));
    }
    table
}

fn format_generic_option_table() -> String {
    let file_options = format_names("-", hadoop_options::FILE_OPTIONS);
    let client_prefixes = format_names("", hadoop_options::CLIENT_PROPERTY_PREFIXES);
    let yarn_prefixes = format_names("", hadoop_options::YARN_PROPERTY_PREFIXES);
    let compression_properties = format_names("-D", hadoop_options::COMPRESSION_PROPERTIES);
    let mapreduce_codecs = format_names("-D", hadoop_options::MAPREDUCE_CODEC_PROPERTIES);
    let format_codecs = format_names("-D", hadoop_options::FORMAT_CODEC_PROPERTIES);
    let ignored_options = format_names("-", hadoop_options::IGNORED_OPTIONS);

    format!(
        "| Option | Status | Meaning |\n\
         |---|---|---|\n\
         | {file_options} | Supported | The properties of a local XML file, as if set by `-D` |\n\
         | `-fs`, and properties that start with {client_prefixes} | Supported | `--hadoop-property` |\n\
         | Properties that start with {yarn_prefixes} | Supported | Passed to the YARN job with `--runner yarn`, \
           and otherwise ignored |\n\
         | {compression_properties} | Supported | `--compress` |\n\
         | {mapreduce_codecs} | Supported | `--compression-codec`, if compression is enabled |\n\
         | {format_codecs} | Supported | `--compression-codec` |\n\
         | `-Dtdch.*`, `-Dteradata.db.*` | Same as the flag | The corresponding TDCH flag, such as \
           `-sourceconditions` for `-Dtdch.input.teradata.conditions` |\n\
         | {ignored_options}, and any other property | Ignored | {NO_JAVA} |\n"
    )
}

fn generate_document() -> String {
    let sqoop_table = format_rule_table(SQOOP_RULES, "--");
    let connector_table = format_rule_table(CONNECTOR_RULES, "--");
    let tdch_table = format_rule_table(TDCH_RULES, "-");
    let generic_option_table = format_generic_option_table();

    format!(
        "# Compatibility\n\n\
         Each Sqoop or TDCH flag is supported, ignored or rejected. A flag is ignored only if it cannot affect the \
         data, and the log lists it.\n\
         A flag that is neither on this page nor in `--help` is rejected. [Migrating](migrating.md) lists the \
         differences in behaviour.\n\
         `TDFERRY_WRITE_DOCS=1 cargo test -p tdferry` generates this page from the rule tables in the source.\n\n\
         ## Sqoop\n\n\
         Sqoop's other flags are native tdferry flags with the same names.\n\n\
         {sqoop_table}\n\
         ## After `--`\n\n\
         The table lists the Cloudera connector's flags. The Hortonworks connector's flags are TDCH's, with two \
         dashes. Native flags are accepted after `--` too.\n\n\
         {connector_table}\n\
         ## TDCH\n\n\
         Native flags can be added, with two dashes.\n\n\
         {tdch_table}\n\
         ## Hadoop's generic options\n\n\
         {generic_option_table}"
    )
}

#[test]
fn committed_document_matches_the_rule_tables() {
    let expected_document = generate_document();
    if std::env::var_os("TDFERRY_WRITE_DOCS").is_some() {
        fs::write(DOCUMENT_PATH, &expected_document).unwrap();
    }

    let committed_document = fs::read_to_string(DOCUMENT_PATH).unwrap();

    assert!(committed_document == expected_document, "set TDFERRY_WRITE_DOCS=1 to regenerate docs/compatibility.md");
}

#[test]
fn every_rule_refers_to_an_existing_native_flag() {
    let mut parser = Cli::command();
    parser.build();

    for rule in [SQOOP_RULES, CONNECTOR_RULES, TDCH_RULES].into_iter().flatten() {
        let (FlagAction::Rename(name) | FlagAction::Switch(name)) = rule.action else {
            continue;
        };
        for (command_name, excluded_scope) in [("import", RuleScope::Export), ("export", RuleScope::Import)] {
            let command = parser.find_subcommand(command_name).unwrap();
            assert!(rule.scope == excluded_scope || find_flag(command, name).is_some(), "{command_name} --{name}");
        }
    }
}
