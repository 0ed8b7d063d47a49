//! Parses Hadoop's XML configuration files, including XInclude and `final`.

use std::path::Path;

use roxmltree::{Document, Node, ParsingOptions};
use tdferry_core::{Context, Error, ErrorKind, Result, read_settings_file};

use super::{configuration::Configuration, directory::ConfigLayout};

const MAX_INCLUDED_FILES: usize = 100;
const MAX_ENTITY_EXPANSION_MIB: usize = 64;

/// Returns the names and values of the properties in the Hadoop XML file at `path`, sorted by name.
pub fn read_configuration_file(path: &Path) -> Result<Vec<(String, String)>> {
    let mut configuration = Configuration::default();
    configuration.load_file(path)?;

    let mut properties: Vec<_> = configuration.iter().collect();
    properties.sort();
    Ok(properties)
}

impl Configuration {
    /// Adds the properties of the site files of `layout` that exist in `directory`.
    pub(super) fn load_directory(&mut self, layout: &ConfigLayout, directory: &Path) -> Result<()> {
        for path in layout.list_site_files(directory) {
            self.load_file(&path)?;
        }
        Ok(())
    }

    fn load_file(&mut self, path: &Path) -> Result<()> {
        self.loaded_file_count += 1;
        if self.loaded_file_count > MAX_INCLUDED_FILES {
            return Err(Error::new_failed(format!(
                "cannot include {}: the limit of {MAX_INCLUDED_FILES} configuration files is exceeded",
                path.display()
            ))
            .with_hint("Check whether the site files include each other."));
        }

        let describe_operation = || format!("cannot read {}", path.display());
        let xml = read_settings_file(path).context(describe_operation)?;
        let document = parse_document(&xml).context(describe_operation)?;

        self.load_element(document.root_element(), path)
    }

    /// Loads `element`, which is part of the file at `path`.
    fn load_element(&mut self, element: Node<'_, '_>, path: &Path) -> Result<()> {
        match element.tag_name().name() {
            "property" => {
                self.load_property(element);
                Ok(())
            }
            "include" => self.load_include(element, path),
            _ => self.load_children(element, path),
        }
    }

    fn load_children(&mut self, parent: Node<'_, '_>, path: &Path) -> Result<()> {
        for child in parent.children() {
            if matches!(child.tag_name().name(), "property" | "include") {
                self.load_element(child, path)?;
            }
        }
        Ok(())
    }

    fn load_property(&mut self, property: Node<'_, '_>) {
        let Some(name) = read_field(property, "name") else {
            return;
        };
        let Some(value) = read_field(property, "value") else {
            return;
        };

        self.set_unless_final(&name, &value);
        if read_field(property, "final").as_deref() == Some("true") {
            self.mark_final(name);
        }
    }

    fn load_include(&mut self, include: Node<'_, '_>, path: &Path) -> Result<()> {
        let href = include.attribute("href").unwrap_or_default();
        let included_path = path.with_file_name(href.strip_prefix("file:").unwrap_or(href));

        if let Some(fallback) = find_child(include, "fallback")
            && !included_path.exists()
        {
            return self.load_children(fallback, path);
        }
        self.load_file(&included_path)
    }
}

fn parse_document(xml: &str) -> Result<Document<'_>> {
    // In the worst case, every reference expands to an entity that is as long as all the declarations.
    let declarations_length =
        xml.rfind("<!ENTITY").map_or(0, |offset| offset + xml[offset..].find("]>").unwrap_or(xml.len()));
    let reference_count = xml.matches('&').count();
    if declarations_length.saturating_mul(reference_count) > MAX_ENTITY_EXPANSION_MIB << 20 {
        return Err(Error::new_failed(format!(
            "the XML entities may expand to more than {MAX_ENTITY_EXPANSION_MIB} MiB"
        ))
        .with_hint("Replace the entities with XInclude elements."));
    }

    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    Document::parse_with_options(xml, options)
        .map_err(|error| Error::from_source(ErrorKind::Failed, error).with_hint("Correct the file's XML syntax."))
}

fn find_child<'a, 'input>(parent: Node<'a, 'input>, tag_name: &str) -> Option<Node<'a, 'input>> {
    parent.children().find(|child| child.tag_name().name() == tag_name)
}

/// Returns the trimmed text of the child element `field_name` of `property`, or else of the attribute of that name.
fn read_field(property: Node<'_, '_>, field_name: &str) -> Option<String> {
    let text: String = match find_child(property, field_name) {
        // An XML comment splits the content into several text nodes.
        Some(element) => element.children().filter(Node::is_text).filter_map(|node| node.text()).collect(),
        None => property.attribute(field_name)?.to_owned(),
    };

    Some(text.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::directory::HADOOP_LAYOUT;

    /// Writes each pair of a file name and the body of a `<configuration>` to one directory, and loads that directory.
    fn load_site_files(files: &[(&str, &str)]) -> Result<Configuration> {
        let directory = tempfile::tempdir().unwrap();
        for (file_name, body) in files {
            let xml = format!(
                "\u{feff}<?xml version='1.0'?>\r\n\
                 <configuration xmlns:xi='http://www.w3.org/2001/XInclude'>{body}</configuration>"
            );
            std::fs::write(directory.path().join(file_name), xml).unwrap();
        }

        let mut configuration = Configuration::default();
        configuration.load_directory(&HADOOP_LAYOUT, directory.path())?;
        Ok(configuration)
    }

    #[test]
    fn includes_final_values_and_variables_behave_as_in_hadoop() {
        let configuration = load_site_files(&[
            (
                "core-site.xml",
                "<xi:include href='more.xml'/><xi:include href='absent.xml'><xi:fallback/></xi:include>
                 <property><name> fs </name><value>\n hdfs://<!-- comment -->${${key}}/${env.TDFERRY_UNSET:-x}</value>
                 <final>true</final></property><property name='loop' value='${loop}'/>",
            ),
            ("more.xml", "<property name='key' value='host'/><property name='host' value='early'/>"),
            ("hdfs-site.xml", "<property name='fs' value='other'/><property name='host' value='late'/>"),
        ])
        .unwrap();

        assert_eq!(configuration.get("fs").unwrap(), "hdfs://late/x");
        assert_eq!(configuration.get("loop").unwrap(), "${loop}");
    }

    #[test]
    fn error_reports_the_cause_for_an_invalid_file() {
        for (body, expected_fragment) in [
            ("\n<property>", "at 3:"),
            ("<xi:include href='absent.xml'/>", "absent.xml"),
            ("<xi:include href='core-site.xml'/>", "configuration files is exceeded"),
        ] {
            let message = load_site_files(&[("core-site.xml", body)]).unwrap_err().message();

            assert!(message.contains(expected_fragment), "{message}");
        }
    }
}
