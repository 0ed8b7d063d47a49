//! A TOML document whose keys are flag names. Byte offsets are kept so that errors can report line numbers.

use std::{io, path::Path};

use tdferry_core::{Context, Error, ErrorKind, Result};
use toml::{
    Spanned,
    de::{DeString, DeTable, DeValue},
};

const SYNTAX_HINT: &str = "Enclose text in \"double quotes\", or in 'single quotes' if it has backslashes. \
                           Each job starts with a line such as [[import]].";

/// The path and the text of a TOML file.
pub struct Document {
    path: String,
    text: String,
}

/// The parsed content of a [`Document`], in file order.
pub struct DocumentContent {
    /// The settings before the first section.
    pub settings: Vec<Setting>,
    /// The tables, and the elements of the arrays of tables.
    pub sections: Vec<Section>,
}

/// A TOML table of settings.
pub struct Section {
    /// The name in the table header, normalized like a key.
    pub name: String,
    /// The byte offset of the table header in the document.
    pub offset: usize,
    /// The settings, in file order.
    pub settings: Vec<Setting>,
}

/// A key with its value.
#[derive(Debug, Clone)]
pub struct Setting {
    /// The key in lower case, with underscores replaced by hyphens, and without leading dashes.
    pub key: String,
    /// The value, before variable substitution.
    pub value: SettingValue,
    /// The byte offset of the key in the document.
    pub offset: usize,
}

/// The value of a [`Setting`].
#[derive(Debug, Clone, PartialEq)]
pub enum SettingValue {
    /// A boolean.
    Switch(bool),
    /// A string, a number or a datetime.
    Text(String),
    /// The elements of an array, or the `name=value` pairs of a nested table.
    List(Vec<String>),
}

impl Section {
    /// Removes and returns the setting for `key`.
    pub fn remove_setting(&mut self, key: &str) -> Option<Setting> {
        let index = self.settings.iter().position(|setting| setting.key == key)?;

        Some(self.settings.remove(index))
    }
}

impl Document {
    /// Reads the local file at `path`.
    pub fn read_file(path: &Path) -> Result<Self> {
        let text = tdferry_core::read_settings_file(path)
            .map_err(|error| match error.kind() {
                io::ErrorKind::InvalidData => {
                    Error::new_usage("the file is not UTF-8").with_hint("Save the file as UTF-8, as TOML requires.")
                }
                _ => Error::from_source(ErrorKind::Usage, error),
            })
            .context(|| format!("cannot read {}", path.display()))?;

        Ok(Self { path: path.display().to_string(), text })
    }

    /// Returns the path and the line number of the byte at `offset`, for use as error context.
    pub fn format_location(&self, offset: usize) -> String {
        let line_number = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;

        format!("{}, line {line_number}", self.path)
    }

    /// Parses the text into settings and sections.
    pub fn parse_content(&self) -> Result<DocumentContent> {
        // The parser's error is neither displayed nor kept as the source: it quotes a line that may contain a password.
        let root_table = DeTable::parse(&self.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            Error::new_usage(error.message()).with_context(self.format_location(offset)).with_hint(SYNTAX_HINT)
        })?;

        let mut settings = Vec::new();
        let mut sections = Vec::new();
        for (key, value) in root_table.get_ref() {
            match value.get_ref() {
                DeValue::Table(table) => sections.push(self.parse_section(key.get_ref(), key.span().start, table)?),
                DeValue::Array(items) if items.iter().any(|item| item.get_ref().is_table()) => {
                    for item in items.iter() {
                        if let Some(table) = item.get_ref().as_table() {
                            sections.push(self.parse_section(key.get_ref(), item.span().start, table)?);
                        }
                    }
                }
                _ => settings.push(self.parse_setting(key, value)?),
            }
        }
        sections.sort_by_key(|section| section.offset);

        Ok(DocumentContent { settings: self.sort_unique_settings(settings)?, sections })
    }

    fn parse_section(&self, name: &str, offset: usize, table: &DeTable<'_>) -> Result<Section> {
        let settings = table.iter().map(|(key, value)| self.parse_setting(key, value)).collect::<Result<_>>()?;

        Ok(Section { name: normalize_key(name), offset, settings: self.sort_unique_settings(settings)? })
    }

    /// Returns `settings` in file order. Fails if two keys are equal after normalization.
    fn sort_unique_settings(&self, mut settings: Vec<Setting>) -> Result<Vec<Setting>> {
        settings.sort_by(|left, right| left.key.cmp(&right.key).then(left.offset.cmp(&right.offset)));
        if let Some([_, duplicate]) = settings.array_windows().find(|[left, right]| left.key == right.key) {
            return Err(Error::new_usage(format!("{} is specified twice", duplicate.key))
                .with_context(self.format_location(duplicate.offset)));
        }

        settings.sort_by_key(|setting| setting.offset);
        Ok(settings)
    }

    fn parse_setting(&self, key: &Spanned<DeString<'_>>, value: &Spanned<DeValue<'_>>) -> Result<Setting> {
        let offset = key.span().start;
        let key = key.get_ref();

        let Some(value) = self.convert_value(value) else {
            return Err(Error::new_usage(format!(
                "{key} must be a string, a number, true or false, or a list of strings"
            ))
            .with_context(self.format_location(offset)));
        };
        Ok(Setting { key: normalize_key(key), value, offset })
    }

    /// Returns `None` if `value` is an array or a table that contains a boolean, an array or a table.
    fn convert_value(&self, value: &Spanned<DeValue<'_>>) -> Option<SettingValue> {
        match value.get_ref() {
            DeValue::Boolean(is_enabled) => Some(SettingValue::Switch(*is_enabled)),
            DeValue::Array(items) => {
                let texts = items.iter().map(|item| self.format_scalar(item));
                Some(SettingValue::List(texts.collect::<Option<_>>()?))
            }
            DeValue::Table(table) => {
                let pairs =
                    table.iter().map(|(name, item)| Some(format!("{}={}", name.get_ref(), self.format_scalar(item)?)));
                Some(SettingValue::List(pairs.collect::<Option<_>>()?))
            }
            _ => self.format_scalar(value).map(SettingValue::Text),
        }
    }

    /// Returns the content of a string, or the source text of a number or datetime without digit separators.
    fn format_scalar(&self, value: &Spanned<DeValue<'_>>) -> Option<String> {
        match value.get_ref() {
            DeValue::String(text) => Some(text.to_string()),
            DeValue::Integer(_) | DeValue::Float(_) | DeValue::Datetime(_) => {
                Some(self.text[value.span()].replace('_', ""))
            }
            _ => None,
        }
    }
}

fn normalize_key(key: &str) -> String {
    key.trim_start_matches('-').to_ascii_lowercase().replace('_', "-")
}
