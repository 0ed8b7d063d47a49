//! Describes and submits a Hadoop Streaming job.

use std::{
    fs::File,
    io::Write,
    os::fd::AsRawFd,
    path::Path,
    process::{self, Command},
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tdferry_core::{Context, Result};
use tdferry_storage::Location;

use super::{
    application::YarnApplication,
    client_log::ClientLog,
    commands::{HadoopCommands, build_spawn_error},
    secret::encode_token_file,
};
use crate::environment::HadoopEnvironment;

/// The characters that are percent-encoded in the URIs of `-files`.
const URI_PATH_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

const INPUT_FORMAT_CLASS: &str = "org.apache.hadoop.mapred.lib.NLineInputFormat";

/// The properties of a map-only job that assigns one input line to each task and does not compress its output.
const MAP_ONLY_PROPERTIES: [(&str, &str); 4] = [
    ("mapreduce.job.reduces", "0"),
    ("mapreduce.input.lineinputformat.linespermap", "1"),
    ("mapreduce.output.fileoutputformat.compress", "false"),
    ("stream.map.input.ignoreKey", "true"),
];

/// The description of a map-only Hadoop Streaming job.
pub struct StreamingJob<'a> {
    /// The streaming JAR, for Hadoop 2, which has no `mapred streaming` command.
    pub streaming_jar: Option<&'a Path>,
    /// The properties that the user's `-D` options override.
    pub default_properties: Vec<(&'static str, String)>,
    /// The properties that override the user's `-D` options.
    pub required_properties: Vec<(&'static str, String)>,
    /// The files to copy to the working directory of each task, and their destination file names.
    pub distributed_files: Vec<(Location, &'static str)>,
    /// The command that each task runs.
    pub mapper_command: &'static str,
    /// A text file with one line for each task.
    pub input_file: Location,
    /// The directory that receives the standard output of the tasks.
    pub output_directory: Location,
    /// A secret that the tasks receive in the job's credentials.
    pub secret: &'a str,
}

impl StreamingJob<'_> {
    /// Starts Hadoop's client, which submits the job and then waits for it.
    pub fn submit_job(&self, environment: &HadoopEnvironment) -> Result<YarnApplication> {
        // Both temporary files are unlinked, so they are deleted when this process exits.
        let mut credentials_file = tempfile::tempfile()?;
        let log_file = tempfile::tempfile()?;
        credentials_file.write_all(&encode_token_file(self.secret))?;

        let commands = HadoopCommands::new(environment)?;
        let mut command = self.build_client_command(&commands, environment, &format_proc_path(&credentials_file))?;
        tracing::debug!("{:?}", command.get_args().collect::<Vec<_>>());

        // The file is opened again so that the reader does not share its offset with the client.
        let log_reader = File::open(format_proc_path(&log_file)).context(|| "cannot open the Hadoop client log")?;
        command.stdout(log_file.try_clone()?).stderr(log_file);
        let client_process = command.spawn().map_err(|error| build_spawn_error(&command, error))?;

        Ok(YarnApplication::new(client_process, ClientLog::new(log_reader), commands, credentials_file))
    }

    fn build_client_command(
        &self,
        commands: &HadoopCommands,
        environment: &HadoopEnvironment,
        credentials_path: &str,
    ) -> Result<Command> {
        let mut command = commands.build_command(if self.streaming_jar.is_some() { "hadoop" } else { "mapred" });
        match self.streaming_jar {
            Some(jar) => command.arg("jar").arg(jar),
            None => command.arg("streaming"),
        };

        // If a property is given more than once, the last value applies.
        add_properties(&mut command, &self.default_properties);
        add_properties(&mut command, environment.property_overrides());
        add_properties(&mut command, &self.required_properties);
        add_properties(&mut command, &[("mapreduce.job.credentials.binary", credentials_path)]);
        add_properties(&mut command, &MAP_ONLY_PROPERTIES);

        let file_uris: Vec<_> = self
            .distributed_files
            .iter()
            .map(|(location, link_name)| format!("{}#{link_name}", encode_uri(location)))
            .collect();
        command.args(["-files", &file_uris.join(",")]);
        command.args(["-inputformat", INPUT_FORMAT_CLASS]);
        command.args(["-input", &self.input_file.to_string()]);
        command.args(["-output", &self.output_directory.to_string()]);
        command.args(["-mapper", self.mapper_command]);

        // Without Kerberos, a container would act as the NodeManager's user.
        if !environment.is_kerberos_enabled()? {
            command.args(["-cmdenv", &format!("HADOOP_USER_NAME={}", environment.resolve_user_name()?)]);
        }
        Ok(command)
    }
}

fn add_properties(command: &mut Command, properties: &[(impl AsRef<str>, impl AsRef<str>)]) {
    for (name, value) in properties {
        command.arg("-D").arg(format!("{}={}", name.as_ref(), value.as_ref()));
    }
}

/// Returns the path through which any process of this user can open `file`.
fn format_proc_path(file: &File) -> String {
    format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd())
}

fn encode_uri(location: &Location) -> String {
    let path = location.path.to_string_lossy();

    format!("{}{}", location.cluster.as_deref().unwrap_or("file://"), utf8_percent_encode(&path, URI_PATH_ESCAPES))
}
