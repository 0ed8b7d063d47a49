//! Job files. Each key is a flag, and each section becomes a command line for the parser.

pub mod listener;
mod section_parser;

use tdferry_core::{Context, Error, Result, identifiers};

use crate::{
    config::document::{Document, DocumentContent, Section, SettingValue},
    flags::{Cli, Command, batch::RunFileFlags},
    parser::{build_parser, parse_arguments, translate_to_native},
};
use section_parser::{JobSection, RUN_KEYS, SectionParser, has_literal_secret};

/// The section names that are subcommands.
const NATIVE_JOB_TYPES: [&str; 7] =
    ["import", "export", "import-all-tables", "merge", "validate", "create-hive-table", "eval"];

/// The section names for jobs that are given as a command line of another tool.
const TRANSLATED_JOB_TYPES: [&str; 2] = ["sqoop", "tdch"];

/// The key that specifies the command line of a `[[sqoop]]` or `[[tdch]]` job.
const ARGUMENTS_KEY: &str = "arguments";

/// The key that specifies the name of a job in logs and reports.
const NAME_KEY: &str = "name";

/// A parsed job file.
pub struct JobFile {
    /// The top-level settings that apply to the run as a whole, as flags of `run`.
    pub run_flags: RunFileFlags,
    /// The jobs, in file order.
    pub jobs: Vec<JobEntry>,
}

/// One job of a [`JobFile`].
pub struct JobEntry {
    /// The value of the `name` key.
    pub name: Option<String>,
    /// The job's settings and the shared settings, as a parsed command line.
    pub cli: Cli,
}

/// Reads and validates the job file specified in `flags`.
pub fn read_job_file(flags: &RunFileFlags) -> Result<JobFile> {
    let mut section_parser =
        SectionParser { document: Document::read_file(&flags.file)?, parser: build_parser()?, variables: &flags.set };
    let DocumentContent { settings, sections } = section_parser.document.parse_content()?;
    let (run_settings, shared_settings): (Vec<_>, Vec<_>) =
        settings.into_iter().partition(|setting| RUN_KEYS.contains(&setting.key.as_str()));

    if sections.is_empty() {
        return Err(Error::new_usage(format!("{} contains no job", flags.file.display()))
            .with_hint("Start each job with a line such as [[import]] or [[export]]."));
    }
    check_job_types(&sections, &section_parser.document)?;
    let job_sections: Vec<JobSection> =
        sections.into_iter().map(|section| translate_section(section, &section_parser)).collect::<Result<_>>()?;

    let used_job_types: Vec<&str> = NATIVE_JOB_TYPES
        .into_iter()
        .filter(|job_type| job_sections.iter().any(|job| job.section.name == *job_type))
        .collect();
    section_parser.check_settings(&shared_settings, &used_job_types)?;

    let run_section = JobSection::from(Section { name: "run".into(), offset: 0, settings: run_settings });
    let Command::Run(run_flags) = section_parser.parse_section(&run_section, &[], parse_arguments)?.command else {
        unreachable!("the section is named run")
    };

    let mut jobs = Vec::new();
    for mut job in job_sections {
        let name_setting = job.section.remove_setting(NAME_KEY);
        section_parser.check_settings(&job.section.settings, &[&job.section.name])?;

        let name = name_setting.map(|setting| section_parser.resolve_text(&setting)).transpose()?;
        let cli = section_parser.parse_section(&job, &shared_settings, parse_arguments)?;
        jobs.push(JobEntry { name, cli });
    }
    Ok(JobFile { run_flags, jobs })
}

fn check_job_types(sections: &[Section], document: &Document) -> Result<()> {
    let job_types = NATIVE_JOB_TYPES.into_iter().chain(TRANSLATED_JOB_TYPES);

    for section in sections {
        if !job_types.clone().any(|job_type| job_type == section.name) {
            return Err(Error::new_usage(format!("{} is not a job type", section.name))
                .with_context(document.format_location(section.offset))
                .with_hint(identifiers::suggest_names(&section.name, job_types)));
        }
    }
    Ok(())
}

/// Converts a `[[sqoop]]` or `[[tdch]]` section into the native job that is equivalent to its arguments.
fn translate_section(mut section: Section, section_parser: &SectionParser<'_>) -> Result<JobSection> {
    if !TRANSLATED_JOB_TYPES.contains(&section.name.as_str()) {
        return Ok(section.into());
    }
    let location = section_parser.document.format_location(section.offset);

    let Some(arguments_setting) = section.remove_setting(ARGUMENTS_KEY) else {
        let description = format!("a [[{}]] job requires {ARGUMENTS_KEY} = [...]", section.name);
        return Err(Error::new_usage(description).with_context(location));
    };
    if matches!(&arguments_setting.value, SettingValue::List(arguments) if has_literal_secret(arguments)) {
        return Err(Error::new_usage("a job file must not contain a password")
            .with_context(location)
            .with_hint("Set password-file or password-env."));
    }

    let mut arguments = section_parser.resolve_items(&arguments_setting)?;
    if section.name == "tdch" {
        arguments.insert(0, section.name.clone());
    }
    let native_arguments = translate_to_native(&section_parser.parser, &arguments).context(|| location.as_str())?;

    match native_arguments.split_first() {
        Some((job_type, flags)) if NATIVE_JOB_TYPES.contains(&job_type.as_str()) => {
            section.name.clone_from(job_type);
            Ok(JobSection { section, translated_flags: flags.to_vec() })
        }
        _ => Err(Error::new_usage(format!("{ARGUMENTS_KEY} does not specify a tool that a job file can run"))
            .with_context(location)),
    }
}
