//! Hadoop's generic options, which Sqoop and TDCH both accept: `-D`, `-conf`, `-fs` and the file lists.

use tdferry_core::{Context, Error, ErrorContext, Result};

use super::{
    arguments::ArgumentCursor,
    command_line::{CommandLine, FlagArgument},
    reasons::NO_JAVA,
    rule::parse_bool,
    tdch_flags::{TdchSetting, map_property_to_flag_name},
};
use crate::clap_support::find_flag;

/// The options that have no effect without a JVM.
pub const IGNORED_OPTIONS: [&str; 5] = ["libjars", "files", "archives", "jt", "tokenCacheFile"];

/// The options whose value is an XML file of properties.
pub const FILE_OPTIONS: [&str; 2] = ["conf", "hiveconf"];

/// The prefixes of the properties that configure tdferry's HDFS and metastore clients.
pub const CLIENT_PROPERTY_PREFIXES: [&str; 9] = [
    "fs.default",
    "fs.trash.",
    "fs.permissions.",
    "fs.viewfs.",
    "dfs.",
    "hadoop.",
    "hive.metastore.",
    "metastore.",
    "hive.exec.default.partition.name",
];

/// The prefixes of the properties that are passed to a job on YARN.
pub const YARN_PROPERTY_PREFIXES: [&str; 3] = ["mapred.", "mapreduce.", "yarn."];

/// The properties that enable or disable compression.
pub const COMPRESSION_PROPERTIES: [&str; 3] =
    ["mapred.output.compress", "mapreduce.output.fileoutputformat.compress", "hive.exec.compress.output"];

/// The properties that select a codec only if compression is enabled.
pub const MAPREDUCE_CODEC_PROPERTIES: [&str; 2] =
    ["mapred.output.compression.codec", "mapreduce.output.fileoutputformat.compress.codec"];

/// The properties that select a file format's codec, whether or not compression is enabled.
pub const FORMAT_CODEC_PROPERTIES: [&str; 3] = ["avro.output.codec", "parquet.compression", "orc.compress"];

/// The properties that the generic options of one command line define.
#[derive(Default)]
pub struct GenericOptions {
    /// Keys and values, in order of increasing precedence.
    properties: Vec<(String, String)>,
}

impl GenericOptions {
    /// Consumes `argument` and its value if it is a generic option. Returns false for any other argument.
    pub fn take_option<'a>(
        &mut self,
        argument: &'a str,
        cursor: &mut ArgumentCursor<'a>,
        command_line: &mut CommandLine<'_>,
    ) -> Result<bool> {
        if !argument.starts_with('-') {
            return Ok(false);
        }
        let flag = FlagArgument::parse(argument);
        let name = flag.name();
        let mut take_value = || cursor.take_value(flag, command_line.command);

        if argument == "-D" || argument == "--D" {
            self.add_assignment(take_value()?)?;
        } else if let Some(assignment) = argument.strip_prefix("-D") {
            self.add_assignment(assignment)?;
        } else if name == "fs" {
            self.properties.push(("fs.defaultFS".into(), take_value()?.into()));
        } else if FILE_OPTIONS.contains(&name) {
            let path = take_value()?;
            self.add_file(path).context(|| ErrorContext::Flag(format!("-{name}")))?;
        } else if IGNORED_OPTIONS.contains(&name) {
            take_value()?;
            command_line.record_ignored_argument(&format!("-{name}"), NO_JAVA);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn add_assignment(&mut self, assignment: &str) -> Result<()> {
        let (key, value) = assignment.split_once('=').ok_or_else(|| Error::new_usage("-D requires NAME=VALUE"))?;

        self.properties.push((key.trim().into(), value.into()));
        Ok(())
    }

    /// Adds the properties of the XML file at `path`. Properties on the command line take precedence.
    fn add_file(&mut self, path: &str) -> Result<()> {
        let local_path = path.strip_prefix("file://").unwrap_or(path);
        let file_properties = tdferry_hadoop::read_configuration_file(local_path.as_ref())
            .map_err(|error| error.with_hint("Specify a Hadoop XML configuration file on the local file system."))?;

        self.properties.splice(..0, file_properties);
        Ok(())
    }

    /// Adds the client, YARN and compression properties to `command_line`, and returns TDCH's properties.
    pub fn apply_to(self, command_line: &mut CommandLine<'_>) -> Result<Vec<TdchSetting>> {
        self.add_compression_defaults(command_line)?;

        let mut tdch_settings = Vec::new();
        for (key, value) in self.properties {
            let raw_name = format!("-D{key}");
            let is_secret = tdferry_database::is_secret_setting(&key);
            let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| key.starts_with(prefix));

            if let Some(name) = map_property_to_flag_name(&key, command_line) {
                tdch_settings.push(TdchSetting { name, raw_name, value });
            } else if has_prefix(&CLIENT_PROPERTY_PREFIXES) && !is_secret {
                command_line.add_value("hadoop-property", &format!("{key}={value}"))?;
            } else if is_compression_property(&key) {
                if command_line.is_export() {
                    command_line.record_ignored_argument(&raw_name, NO_JAVA);
                }
            } else if has_prefix(&YARN_PROPERTY_PREFIXES) && !is_secret {
                add_yarn_property(command_line, &raw_name, &key, &value)?;
            } else {
                command_line.record_ignored_argument(&raw_name, NO_JAVA);
            }
        }
        Ok(tdch_settings)
    }

    fn add_compression_defaults(&self, command_line: &mut CommandLine<'_>) -> Result<()> {
        let mut is_enabled = command_line.has_flag("compress");

        if let Some((key, value)) = self.find_last_property(|key| COMPRESSION_PROPERTIES.contains(&key)) {
            is_enabled = parse_bool(value).context(|| ErrorContext::Flag(format!("-D{key}")))?;
            if is_enabled {
                command_line.add_default("compress", None);
            }
        }

        let is_active_codec = |key: &str| {
            FORMAT_CODEC_PROPERTIES.contains(&key) || (is_enabled && MAPREDUCE_CODEC_PROPERTIES.contains(&key))
        };
        if let Some((_, codec)) = self.find_last_property(is_active_codec) {
            command_line.add_default("compression-codec", Some(codec));
        }
        Ok(())
    }

    fn find_last_property(&self, is_match: impl Fn(&str) -> bool) -> Option<&(String, String)> {
        self.properties.iter().rfind(|(key, _)| is_match(key))
    }
}

fn is_compression_property(key: &str) -> bool {
    COMPRESSION_PROPERTIES.contains(&key)
        || MAPREDUCE_CODEC_PROPERTIES.contains(&key)
        || FORMAT_CODEC_PROPERTIES.contains(&key)
}

/// Adds the property `key` for a job on YARN. With any other runner, `raw_name` is also recorded as ignored.
pub fn add_yarn_property(command_line: &mut CommandLine<'_>, raw_name: &str, key: &str, value: &str) -> Result<()> {
    let default_runner =
        find_flag(command_line.command, "runner").and_then(|flag| flag.get_default_values().first()?.to_str());

    if command_line.get_value("runner").or(default_runner) != Some("yarn") {
        command_line.record_ignored_argument(raw_name, "MapReduce and YARN properties apply only with --runner yarn.");
    }
    command_line.add_value("hadoop-property", &format!("{key}={value}"))
}
