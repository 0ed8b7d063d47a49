//! The values of `--tpt-option`: the properties of Teradata's load destinations, each of which is applied or rejected.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use tdferry_core::{Error, Result, identifiers};

use super::operator::TptOperator::{self, Export, Load, Stream};

const MIN_SESSIONS: &str = "MinSessions";
const MAX_SESSIONS: &str = "MaxSessions";
const TENACITY_HOURS: &str = "TenacityHours";
const TRACE_LEVEL: &str = "DetailedTracingLevel";
const TRACE_DIRECTORY: &str = "DetailedTracingFile";
const ERROR_TABLE: &str = "ErrorTableName";

/// The number of hours for which TPT waits for a load slot by default.
const DEFAULT_TENACITY_HOURS: usize = 4;

const ALL_OPERATORS: &[TptOperator] = &[Export, Load, Stream];
const YES_NO: ValueRule = ValueRule::Boolean { true_value: "Yes", false_value: "No" };
const ON_OFF: ValueRule = ValueRule::Boolean { true_value: "On", false_value: "Off" };
const TRACE_LEVELS: ValueRule = ValueRule::Keyword(&[
    ("off", "None"),
    ("general", "Oper"),
    ("cli", "CLI"),
    ("notify", "Notify"),
    ("notifymethod", "Notify"),
    ("commonlibrary", "All"),
    ("all", "All"),
]);
const REPLICATION_HINT: &str =
    "TPT loads only a staging table. The target table is changed by ordinary SQL, under its own replication rules.";

const OPTION_SPECS: [OptionSpec; 28] = [
    OptionSpec::new(MAX_SESSIONS, ALL_OPERATORS, ValueRule::Integer { min: 1, max: 16_384 }),
    OptionSpec::new(MIN_SESSIONS, ALL_OPERATORS, ValueRule::Integer { min: 1, max: 16_384 }),
    OptionSpec::new(TENACITY_HOURS, ALL_OPERATORS, ValueRule::Integer { min: 0, max: 999 }),
    OptionSpec::new("TenacitySleep", ALL_OPERATORS, ValueRule::Integer { min: 1, max: 999 }),
    OptionSpec::new("DataEncryption", ALL_OPERATORS, ON_OFF),
    OptionSpec::new("UnicodePassThrough", ALL_OPERATORS, ON_OFF),
    OptionSpec::new(TRACE_LEVEL, ALL_OPERATORS, TRACE_LEVELS),
    OptionSpec::new(TRACE_DIRECTORY, ALL_OPERATORS, ValueRule::Text),
    OptionSpec::new("BlockSize", &[Export], ValueRule::Integer { min: 256, max: 16_775_168 }),
    OptionSpec::new("SpoolMode", &[Export], ValueRule::Keyword(&[("spool", "Spool"), ("nospool", "NoSpool")])),
    OptionSpec::new("BufferSize", &[Load], ValueRule::Integer { min: 1, max: 16_384 }),
    OptionSpec::new("Buffers", &[Stream], ValueRule::Integer { min: 2, max: 64 }),
    OptionSpec::new("Pack", &[Stream], ValueRule::Integer { min: 1, max: 2400 }),
    OptionSpec::new("PackMaximum", &[Stream], YES_NO),
    OptionSpec::new("ArraySupport", &[Stream], ON_OFF),
    OptionSpec::new("Robust", &[Stream], YES_NO),
    OptionSpec::new(ERROR_TABLE, &[Load, Stream], ValueRule::Text),
    OptionSpec::new_fixed(
        "AlwaysDropErrorTable",
        true,
        "Work tables are always dropped. ErrorTableName retains their rows.",
    ),
    OptionSpec::new_fixed("BufferMode", true, "Rows are always transferred in blocks."),
    OptionSpec::new_fixed(
        "DiscardLargeRow",
        false,
        "Rows are never discarded. A row that is too large for TPT is transferred over ODBC.",
    ),
    OptionSpec::new_fixed("ExtendedStringColumnsAllocation", true, "Text columns always use 3 bytes per character."),
    OptionSpec::new_unsupported("MaxErrors", "Use --max-errors, where 0 means zero bad rows rather than unlimited."),
    OptionSpec::new_unsupported("QueryBandSessInfo", "Use --query-band, which labels the job's other sessions too."),
    OptionSpec::new_unsupported("FastLoad", "Use --load-operator load or stream."),
    OptionSpec::new_unsupported("TableName", "Use --table."),
    OptionSpec::new_unsupported(
        "DefaultCodePage",
        "Sessions are always UTF8. --input-encoding sets a file's encoding.",
    ),
    OptionSpec::new_unsupported("ReplicationOverride", REPLICATION_HINT),
    OptionSpec::new_unsupported("ReplicationOveride", REPLICATION_HINT),
];

/// The definition of one option.
#[derive(Clone, Copy)]
struct OptionSpec {
    name: &'static str,
    /// The operators that the option applies to.
    operators: &'static [TptOperator],
    rule: ValueRule,
}

/// The values that an option accepts.
#[derive(Clone, Copy)]
enum ValueRule {
    /// An integer from `min` to `max`.
    Integer { min: u32, max: u32 },
    /// A boolean, which a script represents as `true_value` or `false_value`.
    Boolean { true_value: &'static str, false_value: &'static str },
    /// One of these keywords, each of which is paired with its value in a script.
    Keyword(&'static [(&'static str, &'static str)]),
    /// Any non-empty text. tdferry uses it, and does not pass it to TPT.
    Text,
    /// A boolean that must equal `value`, for the reason in `hint`.
    Fixed { value: bool, hint: &'static str },
    /// No value is accepted. `hint` names the alternative.
    Unsupported { hint: &'static str },
}

/// The value of an attribute in a script.
pub(super) enum AttributeValue<'a> {
    Integer(&'a str),
    Text(&'a str),
}

/// Validated TPT options.
#[derive(Debug, Clone, Default)]
pub struct TptOptions {
    /// The normalized values, by canonical option name.
    values: BTreeMap<&'static str, String>,
}

impl TptOptions {
    /// Validates `pairs` of name and value for a job that uses `operator`.
    pub fn new(pairs: &[(String, String)], operator: TptOperator) -> Result<Self> {
        let mut options = Self::default();

        for (raw_name, raw_value) in pairs {
            let spec = find_option_spec(raw_name)?;
            spec.check_operator(operator)?;

            let name = spec.name;
            let value = spec
                .rule
                .parse_value(raw_value.trim())
                .map_err(|error| error.with_context(format!("{name}={raw_value}")))?;
            if options.values.get(name).is_some_and(|previous_value| *previous_value != value) {
                return Err(Error::new_usage(format!("{name} is specified twice, with different values"))
                    .with_hint("Specify the option only once."));
            }
            options.values.insert(name, value);
        }

        if let Some(min_sessions) = options.get_min_sessions()
            && let Some(max_sessions) = options.get_integer(MAX_SESSIONS)
            && min_sessions > max_sessions
        {
            return Err(Error::new_usage(format!(
                "MinSessions is {min_sessions}, which exceeds MaxSessions, {max_sessions}"
            )));
        }
        Ok(options)
    }

    /// Returns the name of the table to which the rows of TPT's error table are copied.
    pub fn get_error_table(&self) -> Option<&str> {
        self.values.get(ERROR_TABLE).map(String::as_str)
    }

    pub(super) fn get_min_sessions(&self) -> Option<usize> {
        self.get_integer(MIN_SESSIONS)
    }

    /// Returns the timeout for acquiring a load slot.
    pub(super) fn get_tenacity(&self) -> Duration {
        Duration::from_hours(self.get_integer(TENACITY_HOURS).unwrap_or(DEFAULT_TENACITY_HOURS) as u64)
    }

    /// Returns the directory in which TPT's logs are retained after the job.
    pub(super) fn get_trace_directory(&self) -> Option<PathBuf> {
        self.values.get(TRACE_DIRECTORY).map(PathBuf::from)
    }

    /// Returns the name and the value of each attribute that the options set on `operator` in a script.
    pub(super) fn iter_attributes(
        &self,
        operator: TptOperator,
    ) -> impl Iterator<Item = (&'static str, AttributeValue<'_>)> {
        OPTION_SPECS.iter().filter(move |spec| spec.operators.contains(&operator)).filter_map(|spec| {
            let value = self.values.get(spec.name)?;
            let attribute_value = match spec.rule {
                ValueRule::Integer { .. } => AttributeValue::Integer(value),
                ValueRule::Boolean { .. } | ValueRule::Keyword(_) => AttributeValue::Text(value),
                ValueRule::Text | ValueRule::Fixed { .. } | ValueRule::Unsupported { .. } => return None,
            };
            let attribute_name = if spec.name == TRACE_LEVEL { "TraceLevel" } else { spec.name };

            Some((attribute_name, attribute_value))
        })
    }

    fn get_integer(&self, name: &str) -> Option<usize> {
        self.values.get(name)?.parse().ok()
    }
}

/// Returns the option called `raw_name`, ignoring letter case, whitespace and punctuation.
fn find_option_spec(raw_name: &str) -> Result<OptionSpec> {
    let names = OPTION_SPECS.iter().map(|spec| spec.name);

    match identifiers::find_normalized_index(raw_name, names.clone()) {
        Some(index) => Ok(OPTION_SPECS[index]),
        None => Err(Error::new_usage(format!("unknown TPT option {raw_name}"))
            .with_hint(identifiers::suggest_names(raw_name, names))),
    }
}

impl OptionSpec {
    const fn new(name: &'static str, operators: &'static [TptOperator], rule: ValueRule) -> Self {
        Self { name, operators, rule }
    }

    const fn new_fixed(name: &'static str, value: bool, hint: &'static str) -> Self {
        Self::new(name, ALL_OPERATORS, ValueRule::Fixed { value, hint })
    }

    const fn new_unsupported(name: &'static str, hint: &'static str) -> Self {
        Self::new(name, ALL_OPERATORS, ValueRule::Unsupported { hint })
    }

    fn check_operator(&self, job_operator: TptOperator) -> Result<()> {
        if self.operators.contains(&job_operator) {
            return Ok(());
        }

        let name = self.name;
        let operator_names: Vec<_> = self.operators.iter().map(|operator| format!("{operator:?}")).collect();
        let description =
            format!("{name} requires the {} operator, but this job uses {job_operator:?}", operator_names.join(" or "));
        Err(Error::new_usage(description).with_hint(format!("Omit {name}, or check --load-operator.")))
    }
}

impl ValueRule {
    /// Validates `text`, and returns it in normalized form.
    fn parse_value(self, text: &str) -> Result<String> {
        let keyword = text.to_ascii_lowercase().replace(' ', "");

        match self {
            Self::Integer { min, max } => match text.parse::<u32>() {
                Ok(number) if (min..=max).contains(&number) => Ok(number.to_string()),
                _ => Err(Error::new_usage(format!("expected an integer from {min} to {max}"))),
            },
            Self::Boolean { true_value, false_value } => {
                let value = if parse_boolean(&keyword)? { true_value } else { false_value };
                Ok(value.into())
            }
            Self::Keyword(choices) => {
                if let Some(&(_, value)) = choices.iter().find(|(choice, _)| *choice == keyword) {
                    return Ok(value.into());
                }
                let keywords: Vec<_> = choices.iter().map(|&(choice, _)| choice).collect();
                Err(Error::new_usage(format!("expected one of {}", keywords.join(", "))))
            }
            Self::Text if text.is_empty() => Err(Error::new_usage("expected a non-empty value")),
            Self::Text => Ok(text.into()),
            Self::Fixed { value, .. } if parse_boolean(&keyword)? == value => Ok(keyword),
            Self::Fixed { hint, .. } | Self::Unsupported { hint } => {
                Err(Error::new_usage("tdferry does not support this setting").with_hint(hint))
            }
        }
    }
}

fn parse_boolean(keyword: &str) -> Result<bool> {
    match keyword {
        "true" | "yes" | "on" | "y" | "1" => Ok(true),
        "false" | "no" | "off" | "n" | "0" => Ok(false),
        _ => Err(Error::new_usage("expected true or false")),
    }
}
