//! The translator for TDCH's grammar: the class name of a tool, followed by `-name value` pairs.

use clap::Command;
use tdferry_core::{Error, Result, identifiers};

use super::{
    arguments::ArgumentCursor,
    command_line::{CommandLine, FlagArgument},
    hadoop_options::GenericOptions,
    rule::{self, find_rule},
    tdch_flags::{TDCH_RULES, TdchSetting},
};
use crate::clap_support::find_flag;

/// Translates `arguments` into native flags. They may start with the path of TDCH's jar, as after `hadoop jar`.
pub fn translate_arguments<'a>(parser: &'a Command, arguments: &[String]) -> Result<CommandLine<'a>> {
    let arguments = match arguments {
        [jar_path, remaining @ ..] if jar_path.ends_with(".jar") => remaining,
        _ => arguments,
    };
    let Some(command) = arguments.first().and_then(|class_name| find_command(parser, class_name)) else {
        return Err(Error::new_usage("TDCH's arguments must start with the tool name").with_hint(
            "Use com.teradata.connector.common.tool.ConnectorImportTool or ConnectorExportTool, or import or export.",
        ));
    };

    let mut command_line = CommandLine::new(command);
    let settings = parse_settings(&arguments[1..], &mut command_line)?;

    let is_text_format = settings
        .iter()
        .filter(|setting| setting.name == "fileformat")
        .all(|setting| setting.value.to_ascii_lowercase().starts_with("text"));
    let is_hdfs_job = settings
        .iter()
        .filter(|setting| setting.name == "jobtype")
        .all(|setting| setting.value.eq_ignore_ascii_case("hdfs"));
    apply_settings(settings, &mut command_line)?;

    if is_text_format && command_line.has_flag("export-dir") {
        command_line.add_default("tdch-text", None);
    } else if is_text_format && is_hdfs_job && !command_line.is_export() {
        add_text_import_defaults(&mut command_line);
    }
    command_line.add_default("num-mappers", Some("2"));
    command_line.add_default("by-position", None);
    remove_inapplicable_split_flags(&mut command_line);

    Ok(command_line)
}

/// Returns the `import` or `export` subcommand that `class_name` maps to.
fn find_command<'a>(parser: &'a Command, class_name: &str) -> Option<&'a Command> {
    let simple_name = class_name.rsplit('.').next()?.to_ascii_lowercase();
    let command_name = ["import", "export"]
        .into_iter()
        .find(|name| simple_name == *name || simple_name.ends_with(&format!("{name}tool")))?;

    parser.find_subcommand(command_name)
}

/// Returns the TDCH settings in `arguments`, and adds the native flags and generic options to `command_line`.
fn parse_settings(arguments: &[String], command_line: &mut CommandLine<'_>) -> Result<Vec<TdchSetting>> {
    let mut cursor = ArgumentCursor::new(arguments);
    let mut generic_options = GenericOptions::default();
    let mut flag_settings = Vec::new();

    while let Some(argument) = cursor.next() {
        if generic_options.take_option(argument, &mut cursor, command_line)? {
            continue;
        }
        if !argument.starts_with('-') {
            return Err(Error::new_usage(format!("unexpected argument '{}'", cursor.redact_current_argument()))
                .with_hint("Each flag accepts one value. Quote a value that contains spaces."));
        }

        let flag = FlagArgument::parse(argument);
        let name = flag.name().to_ascii_lowercase();

        // A name that both TDCH and tdferry define resolves to the native flag only if it has two dashes.
        if let Some(definition) = find_flag(command_line.command, &name)
            && (argument.starts_with("--") || !rule::has_name(TDCH_RULES, &name))
        {
            cursor.take_native_flag(flag, definition, command_line)?;
        } else if find_rule(TDCH_RULES, &name, command_line).is_some() {
            let value = cursor.take_value(flag, command_line.command)?;
            flag_settings.push(TdchSetting { name, raw_name: flag.raw_name.into(), value: value.into() });
        } else {
            return Err(build_unknown_setting_error(&name, flag.raw_name, command_line));
        }
    }

    let mut settings = generic_options.apply_to(command_line)?;
    for overridden in settings.extract_if(.., |property| flag_settings.iter().any(|flag| flag.name == property.name)) {
        command_line
            .record_ignored_argument(&overridden.raw_name, "As in TDCH, a flag takes precedence over its property.");
    }
    settings.append(&mut flag_settings);

    Ok(settings)
}

/// Applies `settings` to `command_line` in the order of [`TDCH_RULES`].
pub fn apply_settings(mut settings: Vec<TdchSetting>, command_line: &mut CommandLine<'_>) -> Result<()> {
    settings
        .sort_by_cached_key(|setting| TDCH_RULES.iter().position(|rule| rule.is_match(&setting.name, command_line)));

    for TdchSetting { name, raw_name, value } in settings {
        let Some(rule) = find_rule(TDCH_RULES, &name, command_line) else {
            return Err(build_unknown_setting_error(&name, &raw_name, command_line));
        };
        rule.action.apply_to(command_line, &raw_name, &value)?;
    }
    Ok(())
}

/// Adds TDCH's defaults for text files in a directory without a Hive table.
fn add_text_import_defaults(command_line: &mut CommandLine<'_>) {
    // As for a Sqoop command line, values that contain delimiters are quoted unless the dialect is explicit.
    let has_explicit_dialect =
        ["fields-terminated-by", "lines-terminated-by", "escaped-by"].iter().any(|name| command_line.has_flag(name));
    if !has_explicit_dialect {
        command_line.add_default("optionally-enclosed-by", Some("\""));
    }

    command_line.add_default("fields-terminated-by", Some(r"\t"));
    command_line.add_default("null-string", Some(""));
    command_line.add_default("null-non-string", Some(""));
}

/// Removes the split flags of a query without `$CONDITIONS`.
///
/// TDCH splits such a query through a staging table, whereas tdferry reads it in one session.
fn remove_inapplicable_split_flags(command_line: &mut CommandLine<'_>) {
    if command_line.get_value("query").is_none_or(|query| query.contains("$CONDITIONS")) {
        return;
    }

    let split_key = command_line.remove_flag("split-by");
    let split_method = command_line.remove_flag("split-method");
    if split_key.is_some() || split_method.is_some() {
        let reason = "A query is split only if its WHERE clause contains AND $CONDITIONS.";
        command_line.record_ignored_argument("the split column and method", reason);
    }
}

fn build_unknown_setting_error(name: &str, raw_name: &str, command_line: &CommandLine<'_>) -> Error {
    let direction = if command_line.is_export() { "export" } else { "import" };
    let opposite_direction = if command_line.is_export() { "import" } else { "export" };

    let hint = if rule::has_name(TDCH_RULES, name) {
        format!("The setting applies only to an {opposite_direction}. Check the tool's class name.")
    } else if let Some(similar_name) = identifiers::find_most_similar_name(name, rule::iter_names(TDCH_RULES)) {
        format!("Did you mean -{similar_name}?")
    } else {
        identifiers::suggest_names(name, rule::iter_names(TDCH_RULES))
    };

    Error::new_usage(format!("{raw_name} is not a supported setting of a TDCH {direction}")).with_hint(hint)
}
