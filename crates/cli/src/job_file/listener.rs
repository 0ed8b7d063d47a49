//! Reads a listener file, which has top-level keys followed by sources and their targets.

use std::path::Path;

use clap::{CommandFactory, FromArgMatches};
use tdferry_core::{Context, Error, Result, identifiers};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_listen::{ListenerConfig, SourceConfig};

use super::section_parser::{JobSection, SectionParser};
use crate::{
    config::{
        defaults::apply_site_defaults,
        document::{Document, DocumentContent, Section},
    },
    flags::listen::ListenerSection,
};

const SECTION_NAMES: [&str; 4] = ["source", "table", "files", "broadcast"];

/// Reads and validates the listener file at `path`. `variables` are the values of `--set`.
pub fn read_listener_file(
    path: &Path,
    variables: &[(String, String)],
    environment: &HadoopEnvironment,
) -> Result<ListenerConfig> {
    let mut parser = apply_site_defaults(ListenerSection::command())?;
    parser.build();
    let mut section_parser = SectionParser { document: Document::read_file(path)?, parser, variables };
    let DocumentContent { settings, mut sections } = section_parser.document.parse_content()?;

    let top_section = Section { name: "listener".into(), offset: 0, settings };
    let ListenerSection::Listener(listener_keys) = parse_listener_section(&mut section_parser, top_section)? else {
        unreachable!("the section is named listener")
    };
    let temp_directory = listener_keys.resolve_temp_directory();
    let mut config = listener_keys.into_config().context(|| path)?;

    // The sources are added first, because a target may precede its source in the file.
    sections.sort_by_key(|section| section.name != "source");
    for section in sections {
        let location = section_parser.document.format_location(section.offset);
        check_section_name(&section.name).context(|| location.as_str())?;

        let result = match parse_listener_section(&mut section_parser, section)? {
            ListenerSection::Source(keys) => keys.add_source(&mut config, environment),
            ListenerSection::Table(keys) => keys.add_target(&mut config, environment, &temp_directory),
            ListenerSection::Files(keys) => keys.add_target(&mut config, environment),
            ListenerSection::Broadcast(keys) => keys.add_broadcast(&mut config, environment),
            ListenerSection::Listener(_) => unreachable!("listener is not in SECTION_NAMES"),
        };
        result.context(|| location)?;
    }

    let has_target = |source: &SourceConfig| !source.targets.is_empty() || source.broadcast_token.is_some();
    if config.sources.is_empty() || !config.sources.iter().all(has_target) {
        return Err(Error::new_usage(format!(
            "{} requires a [[source]], and a target for each source",
            path.display()
        ))
        .with_hint("A target is a [[table]], [[files]] or a [[broadcast]]."));
    }
    Ok(config)
}

fn check_section_name(name: &str) -> Result<()> {
    if SECTION_NAMES.contains(&name) {
        return Ok(());
    }

    Err(Error::new_usage(format!("[[{name}]] is not a section of a listener file"))
        .with_hint(identifiers::suggest_names(name, SECTION_NAMES.into_iter())))
}

fn parse_listener_section(section_parser: &mut SectionParser<'_>, section: Section) -> Result<ListenerSection> {
    if let Some(token_setting) = section.settings.iter().find(|setting| setting.key == "token") {
        return Err(Error::new_usage("this file must not contain a token")
            .with_context(section_parser.document.format_location(token_setting.offset))
            .with_hint("Set token-file or token-env."));
    }
    section_parser.check_settings(&section.settings, &[&section.name])?;

    section_parser.parse_section(&JobSection::from(section), &[], |parser, arguments| {
        let program_name = String::new();
        let matches = parser.try_get_matches_from_mut(std::iter::once(program_name).chain(arguments))?;
        ListenerSection::from_arg_matches(&matches)
    })
}
