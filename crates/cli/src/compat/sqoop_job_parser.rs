//! Reconstructs the command line of a saved Sqoop job from the output of `sqoop job --show`.

use std::collections::BTreeMap;

use tdferry_core::{Error, Result};

use super::sqoop_job_properties::{
    PROPERTY_CHOICES, PROPERTY_FLAGS, PropertyFlag, has_sqoop_namespace, is_known_property,
};

const OPTIONS_HEADING: &str = "Options:";

/// A job from Sqoop's metastore.
pub struct SqoopJob {
    /// The name of the saved job.
    pub name: String,
    /// The name of the tool, followed by its arguments in Sqoop's grammar.
    pub arguments: Vec<String>,
}

/// Parses `text`, the output of `sqoop job --show` for one job. Sqoop's log lines may be interleaved.
pub fn parse_sqoop_job(text: &str) -> Result<SqoopJob> {
    let build_format_error = || {
        Error::new_usage("the input is missing the lines Job:, Tool: and Options:")
            .with_hint("Provide the output of sqoop job --show.")
    };
    let name = find_heading_value(text, "Job:").ok_or_else(build_format_error)?;
    let tool_name = find_heading_value(text, "Tool:").ok_or_else(build_format_error)?;
    let (_, options_text) = text.split_once(OPTIONS_HEADING).ok_or_else(build_format_error)?;

    if options_text.lines().any(|line| line.trim() == OPTIONS_HEADING) {
        return Err(Error::new_usage("the input contains more than one job").with_hint("Import one job at a time."));
    }
    let properties = JobProperties::parse(options_text)?;

    let mut arguments = vec![tool_name.to_owned()];
    properties.append_flags(&mut arguments);
    properties.append_type_mappings(&mut arguments);
    properties.append_delimiters(&mut arguments);
    properties.append_connector_arguments(&mut arguments);

    Ok(SqoopJob { name: name.into(), arguments })
}

fn find_heading_value<'a>(text: &'a str, heading: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.trim().strip_prefix(heading)?.split_whitespace().next())
}

/// Splits a `key = value` line.
fn split_property(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(" =")?;

    Some((key.trim_start(), value.strip_prefix(' ').unwrap_or(value)))
}

/// Returns true if `line` has a log level after its date and time.
fn is_log_line(line: &str) -> bool {
    matches!(line.split(' ').nth(2), Some("INFO" | "WARN"))
}

/// Returns true if the value of the property `key` is SQL, which may continue on the following lines.
fn is_sql_property(key: &str) -> bool {
    key.starts_with("db.query") || key == "db.where.clause"
}

/// The delimiters of a text format as character codes. 0 means none.
#[derive(PartialEq, Eq)]
struct DelimiterCodes {
    field: u32,
    record: u32,
    escape: u32,
    enclose: u32,
}

/// The known properties of one job, by key.
struct JobProperties<'a>(BTreeMap<&'a str, String>);

impl<'a> JobProperties<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        let mut properties = BTreeMap::<&str, String>::new();
        let mut previous_key = "";

        for line in text.lines().skip_while(|line| split_property(line).is_none()) {
            let property = split_property(line);

            if let Some((key, value)) = property
                && is_known_property(key)
            {
                properties.insert(key, value.into());
                previous_key = key;
            } else if is_log_line(line) {
                continue;
            } else if is_sql_property(previous_key)
                && !property.is_some_and(|(key, _)| has_sqoop_namespace(key))
                && let Some(sql) = properties.get_mut(previous_key)
            {
                sql.push('\n');
                sql.push_str(line);
            } else if let Some((key, value)) = property
                && !["", "null", "false"].contains(&value)
            {
                return Err(Error::new_usage(format!("the job has the unknown property {key}"))
                    .with_hint("Remove that line if the property does not affect the data."));
            }
        }
        Ok(Self(properties))
    }

    fn get_value(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Returns the properties whose keys start with `prefix`, with the prefix removed.
    fn iter_with_prefix(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())))
    }

    fn append_flags(&self, arguments: &mut Vec<String>) {
        for &(key, flag) in PROPERTY_FLAGS {
            let Some(value) = self.get_value(key) else {
                continue;
            };
            // Sqoop sets `hdfs.append.dir` implicitly for an incremental append.
            if key == "hdfs.append.dir" && self.get_value("incremental.mode") == Some("AppendRows") {
                continue;
            }
            // Sqoop prints `null` for an unset property, but for a null marker `null` is a literal value.
            let is_set = value != "null" || key.contains("null.");

            match flag {
                PropertyFlag::Switch(name) if value == "true" => arguments.push(format!("--{name}")),
                PropertyFlag::Value("connect") => arguments.push(self.format_connect_flag(value)),
                PropertyFlag::Value(name) if is_set => arguments.push(format!("--{name}={value}")),
                _ => {}
            }
        }

        for choice in PROPERTY_CHOICES {
            if self.get_value(choice.key) == Some(choice.value) {
                arguments.push(choice.argument.into());
            }
        }
    }

    /// Returns `--connect` with `url` and the job's connection parameters, except the password.
    fn format_connect_flag(&self, url: &str) -> String {
        let mut flag = format!("--connect={url}");

        for (key, value) in self.iter_with_prefix("db.connect.params.") {
            if key != "password" {
                flag = tdferry_database::append_connection_parameter(&flag, key, value);
            }
        }
        flag
    }

    fn append_type_mappings(&self, arguments: &mut Vec<String>) {
        for type_system in ["hive", "java"] {
            let mappings: Vec<String> = self
                .iter_with_prefix(&format!("map.column.{type_system}."))
                .map(|(column, type_name)| format!("{column}={type_name}"))
                .collect();

            if !mappings.is_empty() {
                arguments.push(format!("--map-column-{type_system}={}", mappings.join(",")));
            }
        }
    }

    fn append_delimiters(&self, arguments: &mut Vec<String>) {
        let default_field = if self.get_value("hive.import") == Some("true") { '\u{1}' } else { ',' };
        let default_codes = DelimiterCodes { field: default_field.into(), record: '\n'.into(), escape: 0, enclose: 0 };

        // Sqoop also prints its default delimiters. As explicit flags, they would disable the automatic escaping.
        if self.read_delimiter_codes("output") != default_codes {
            self.append_delimiter_flags("output", "--", arguments);
        }
        self.append_delimiter_flags("input", "--input-", arguments);
    }

    /// Reads the delimiters of `direction`, which is `input` or `output`.
    fn read_delimiter_codes(&self, direction: &str) -> DelimiterCodes {
        let read_code = |name: &str| {
            let value = self.get_value(&format!("codegen.{direction}.delimiters.{name}"));
            value.and_then(|code| code.trim().parse().ok()).unwrap_or(0)
        };

        DelimiterCodes {
            field: read_code("field"),
            record: read_code("record"),
            escape: read_code("escape"),
            enclose: read_code("enclose"),
        }
    }

    fn append_delimiter_flags(&self, direction: &str, flag_prefix: &str, arguments: &mut Vec<String>) {
        let codes = self.read_delimiter_codes(direction);
        let is_enclosure_required =
            self.get_value(&format!("codegen.{direction}.delimiters.enclose.required")) == Some("true");
        let enclosure_flag = if is_enclosure_required { "enclosed-by" } else { "optionally-enclosed-by" };

        for (name, code) in [
            ("fields-terminated-by", codes.field),
            ("lines-terminated-by", codes.record),
            ("escaped-by", codes.escape),
            (enclosure_flag, codes.enclose),
        ] {
            if code != 0 {
                arguments.push(format!("{flag_prefix}{name}=\\u{code:04x}"));
            }
        }
    }

    /// Appends `--` and the arguments that followed it, which Sqoop stores as properties keyed by index.
    fn append_connector_arguments(&self, arguments: &mut Vec<String>) {
        let mut indexed_arguments: Vec<(usize, &str)> = self
            .iter_with_prefix("tool.arguments.")
            .map(|(index, argument)| (index.parse().unwrap_or(0), argument))
            .collect();
        indexed_arguments.sort_unstable();

        if !indexed_arguments.is_empty() {
            arguments.push("--".into());
            arguments.extend(indexed_arguments.into_iter().map(|(_, argument)| argument.to_owned()));
        }
    }
}
