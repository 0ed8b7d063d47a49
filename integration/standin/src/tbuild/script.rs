//! Parses a job script and its job variables.

use std::{collections::HashMap, iter::Peekable, vec};

use super::{
    build_tpt_error,
    job::{Job, Operator, OperatorKind, SchemaField},
    record::FieldType,
};
use crate::error::Result;

/// The attributes that an operator accepts.
struct AttributeSet {
    /// The VARCHAR attributes that must be declared.
    required_strings: &'static [&'static str],
    optional_strings: &'static [&'static str],
    optional_integers: &'static [&'static str],
}

impl AttributeSet {
    const EMPTY: Self = Self { required_strings: &[], optional_strings: &[], optional_integers: &[] };

    fn has_attribute(&self, name: &str, is_integer: bool) -> bool {
        if is_integer {
            self.optional_integers.contains(&name)
        } else {
            self.required_strings.contains(&name) || self.optional_strings.contains(&name)
        }
    }
}

const DATABASE_ATTRIBUTES: AttributeSet = AttributeSet {
    required_strings: &["TdpId"],
    optional_strings: &[
        "UserName",
        "UserPassword",
        "WorkingDatabase",
        "AccountId",
        "LogonMech",
        "LogonMechData",
        "DataEncryption",
        "ConnectString",
        "QueryBandSessInfo",
        "DateForm",
        "UnicodePassThrough",
        "TraceLevel",
    ],
    optional_integers: &["MaxSessions", "MinSessions", "TenacityHours", "TenacitySleep"],
};

const FILE_ATTRIBUTES: AttributeSet = AttributeSet {
    required_strings: &["FileName", "Format", "OpenMode"],
    optional_strings: &["IndicatorMode"],
    optional_integers: &[],
};

/// An operator type as a script declares it.
struct OperatorSpec {
    type_name: &'static str,
    kind: OperatorKind,
    common_attributes: AttributeSet,
    specific_attributes: AttributeSet,
}

const OPERATOR_SPECS: [OperatorSpec; 5] = [
    OperatorSpec {
        type_name: "EXPORT",
        kind: OperatorKind::Export,
        common_attributes: DATABASE_ATTRIBUTES,
        specific_attributes: AttributeSet {
            required_strings: &["SelectStmt"],
            optional_strings: &["SpoolMode"],
            optional_integers: &["BlockSize", "MaxDecimalDigits"],
        },
    },
    OperatorSpec {
        type_name: "LOAD",
        kind: OperatorKind::Load,
        common_attributes: DATABASE_ATTRIBUTES,
        specific_attributes: AttributeSet {
            required_strings: &["TargetTable", "LogTable", "ErrorTable1", "ErrorTable2"],
            optional_strings: &[],
            optional_integers: &["ErrorLimit", "BufferSize"],
        },
    },
    OperatorSpec {
        type_name: "STREAM",
        kind: OperatorKind::Stream,
        common_attributes: DATABASE_ATTRIBUTES,
        specific_attributes: AttributeSet {
            required_strings: &["LogTable", "ErrorTable"],
            optional_strings: &["PackMaximum", "ArraySupport", "Robust", "DeleteLobDataFiles"],
            optional_integers: &["ErrorLimit", "Buffers", "Pack"],
        },
    },
    OperatorSpec {
        type_name: "DATACONNECTOR CONSUMER",
        kind: OperatorKind::FileWriter,
        common_attributes: FILE_ATTRIBUTES,
        specific_attributes: AttributeSet::EMPTY,
    },
    OperatorSpec {
        type_name: "DATACONNECTOR PRODUCER",
        kind: OperatorKind::FileReader,
        common_attributes: FILE_ATTRIBUTES,
        specific_attributes: AttributeSet {
            optional_strings: &["AccessModuleName", "AccessModuleInitStr"],
            ..AttributeSet::EMPTY
        },
    },
];

/// The value of each job variable, by its name.
type JobVariables = HashMap<String, String>;

/// Parses `script_text`, with the job variables that `variables_text` defines.
pub fn parse_job(script_text: &str, variables_text: &str) -> Result<Job> {
    let variables = parse_variables(variables_text)?;
    let mut parser = ScriptParser::new(script_text)?;

    parser.expect_phrase("USING CHARACTER SET UTF8 DEFINE JOB")?;
    parser.next_token()?;
    parser.expect_phrase("( DEFINE SCHEMA")?;
    let schema_name = parser.next_token()?;
    parser.expect_phrase("(")?;
    let schema = parser.parse_list(ScriptParser::parse_schema_field)?;
    parser.expect_phrase(") ;")?;

    let producer = parser.parse_operator(&schema_name, &variables)?;
    let consumer = parser.parse_operator("*", &variables)?;

    parser.expect_phrase("APPLY")?;
    let mut insert_statement = String::new();
    if parser.accept_word("(") {
        insert_statement = parser.parse_string()?;
        parser.expect_phrase(")")?;
    }
    parser.expect_phrase(&format!(
        "TO OPERATOR ( {} ) SELECT * FROM OPERATOR ( {} ) ; ) ;",
        consumer.name, producer.name
    ))?;

    let is_at_end = parser.tokens.next().is_none();
    match (producer.kind, consumer.kind) {
        (OperatorKind::Export, OperatorKind::FileWriter) if is_at_end && insert_statement.is_empty() => {
            Ok(Job { schema, database_operator: producer, file_operator: consumer, insert_statement })
        }
        (OperatorKind::FileReader, OperatorKind::Load | OperatorKind::Stream)
            if is_at_end && !insert_statement.is_empty() =>
        {
            Ok(Job { schema, database_operator: consumer, file_operator: producer, insert_statement })
        }
        _ => Err(build_tpt_error("the script does not define exactly one Export, Load or Stream step")),
    }
}

/// Parses a list of `name = 'value'` pairs.
fn parse_variables(text: &str) -> Result<JobVariables> {
    if text.is_empty() {
        return Ok(JobVariables::new());
    }

    let pairs = ScriptParser::new(text)?.parse_list(|parser| {
        let name = parser.next_token()?;
        parser.expect_phrase("=")?;
        Ok((name, parser.parse_string()?))
    })?;
    Ok(pairs.into_iter().collect())
}

/// Splits `text` into words, symbols and strings. A string retains its opening quote, which distinguishes it
/// from a word.
fn tokenize_script(text: &str) -> Result<Vec<String>> {
    let mut tokens = Vec::new();
    let mut characters = text.chars().peekable();

    while let Some(first_character) = characters.next() {
        let mut token = String::from(first_character);
        match first_character {
            '\'' => loop {
                match characters.next().ok_or_else(|| build_tpt_error("unterminated string: expected '"))? {
                    '\'' if characters.next_if_eq(&'\'').is_none() => break,
                    character => token.push(character),
                }
            },
            '(' | ')' | ',' | ';' | '=' | '*' | '@' => {}
            _ if first_character.is_whitespace() => continue,
            _ if first_character.is_ascii_alphanumeric() => {
                while let Some(character) = characters.next_if(|&next| next.is_ascii_alphanumeric() || next == '_') {
                    token.push(character);
                }
            }
            _ => return Err(build_tpt_error(format!("the character {first_character} is not valid in a script"))),
        }
        tokens.push(token);
    }
    Ok(tokens)
}

struct ScriptParser {
    tokens: Peekable<vec::IntoIter<String>>,
}

impl ScriptParser {
    fn new(text: &str) -> Result<Self> {
        Ok(Self { tokens: tokenize_script(text)?.into_iter().peekable() })
    }

    fn next_token(&mut self) -> Result<String> {
        self.tokens.next().ok_or_else(|| build_tpt_error("unexpected end of script"))
    }

    /// Consumes the next token if it is `word`, and returns true if it was.
    fn accept_word(&mut self, word: &str) -> bool {
        self.tokens.next_if(|token| token.eq_ignore_ascii_case(word)).is_some()
    }

    /// Consumes the space-separated tokens of `phrase`, or fails.
    fn expect_phrase(&mut self, phrase: &str) -> Result<()> {
        for word in phrase.split(' ') {
            if !self.accept_word(word) {
                return Err(build_tpt_error(format!("expected the token {word} in the script")));
            }
        }
        Ok(())
    }

    /// Returns true if `first_word` is next, in which case `remaining_words` must follow it.
    fn parse_optional_clause(&mut self, first_word: &str, remaining_words: &str) -> Result<bool> {
        let is_present = self.accept_word(first_word);
        if is_present {
            self.expect_phrase(remaining_words)?;
        }
        Ok(is_present)
    }

    fn parse_string(&mut self) -> Result<String> {
        self.next_token()?.strip_prefix('\'').map(Into::into).ok_or_else(|| build_tpt_error("expected a string"))
    }

    fn parse_list<T>(&mut self, mut parse_item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![parse_item(self)?];
        while self.accept_word(",") {
            items.push(parse_item(self)?);
        }
        Ok(items)
    }

    fn parse_schema_field(&mut self) -> Result<SchemaField> {
        let name = self.next_token()?;
        let type_name = self.next_token()?;
        let mut type_arguments = Vec::new();
        if self.accept_word("(") {
            type_arguments = self.parse_list(|parser| parser.next_token()?.parse().map_err(build_tpt_error))?;
            self.expect_phrase(")")?;
        }
        let has_zone = self.parse_optional_clause("WITH", "TIME ZONE")?;

        let field_type = if self.parse_optional_clause("AS", "DEFERRED BY NAME")? {
            FieldType::from_deferred_declaration(&type_name, &type_arguments)
        } else {
            FieldType::from_declaration(&type_name, &type_arguments, has_zone)
        };
        let field_type = field_type.ok_or_else(|| {
            build_tpt_error(format!("the stand-in has no record encoding for {type_name}{type_arguments:?}"))
        })?;

        Ok(SchemaField { name, field_type })
    }

    /// Parses DEFINE OPERATOR, whose SCHEMA clause must be `schema_name`.
    fn parse_operator(&mut self, schema_name: &str, variables: &JobVariables) -> Result<Operator> {
        self.expect_phrase("DEFINE OPERATOR")?;
        let name = self.next_token()?;
        self.expect_phrase("TYPE")?;
        let mut type_name = self.next_token()?;
        if type_name == "DATACONNECTOR" {
            type_name += &format!(" {}", self.next_token()?);
        }
        let Some(spec) = OPERATOR_SPECS.iter().find(|spec| spec.type_name == type_name) else {
            return Err(build_tpt_error(format!("unsupported operator type {type_name}")));
        };

        self.expect_phrase(&format!("SCHEMA {schema_name} ATTRIBUTES ("))?;
        let declarations = self.parse_list(|parser| parser.parse_attribute(spec, variables))?;
        let declaration_count = declarations.len();
        let attributes: HashMap<_, _> = declarations.into_iter().collect();

        let mut required_names =
            spec.common_attributes.required_strings.iter().chain(spec.specific_attributes.required_strings);
        if let Some(missing_name) = required_names.find(|name| !attributes.contains_key(**name)) {
            return Err(build_tpt_error(format!("the {type_name} operator requires the attribute {missing_name}")));
        }
        if attributes.len() < declaration_count {
            return Err(build_tpt_error(format!("operator {name} declares a duplicate attribute")));
        }

        self.expect_phrase(") ;")?;
        Ok(Operator { name, kind: spec.kind, attributes })
    }

    /// Parses `type name = value`, and returns the name and the value.
    fn parse_attribute(&mut self, spec: &OperatorSpec, variables: &JobVariables) -> Result<(String, String)> {
        let is_integer = self.accept_word("INTEGER");
        if !is_integer {
            self.expect_phrase("VARCHAR")?;
        }

        let name = self.next_token()?;
        if !spec.common_attributes.has_attribute(&name, is_integer)
            && !spec.specific_attributes.has_attribute(&name, is_integer)
        {
            let attribute_type = if is_integer { "INTEGER" } else { "VARCHAR" };
            return Err(build_tpt_error(format!("{} has no {attribute_type} attribute {name}", spec.type_name)));
        }

        self.expect_phrase("=")?;
        let value = if self.accept_word("@") {
            let variable_name = self.next_token()?;
            variables
                .get(&variable_name)
                .cloned()
                .ok_or_else(|| build_tpt_error(format!("undefined job variable @{variable_name}")))?
        } else if is_integer {
            self.next_token()?.parse::<i32>().map_err(build_tpt_error)?.to_string()
        } else {
            self.parse_string()?
        };
        Ok((name, value))
    }
}
