//! Data type declarations, with Teradata's defaults and limits.

use super::{
    lexer::{Token, tokenize_request},
    parser::Parser,
};
use crate::{
    catalog::{ObjectKind, TYPES_DATABASE},
    error::{Diagnostic, Result},
    types::{
        Charset, INTERVAL_QUALIFIERS, MAX_DECIMAL_PRECISION, MAX_FRACTION_DIGITS, MAX_INTERVAL_PRECISION,
        MAX_LOB_BYTES, MAX_STRING_BYTES, SqlType, StringKind, TextType, TimeAttributes,
    },
};

const MAX_JSON_BYTES: usize = 16_776_192;
const DEFAULT_DECIMAL_PRECISION: u8 = 5;
const DEFAULT_INTERVAL_PRECISION: u8 = 2;

const INTERVAL_FIELDS: [&str; 6] = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"];

const LENGTH_MULTIPLIERS: [(&str, usize); 3] = [("K", 1 << 10), ("M", 1 << 20), ("G", 1 << 30)];

/// The types that have no parameters, by name.
const SIMPLE_TYPES: [(&str, SqlType); 9] = [
    ("BYTEINT", SqlType::BYTEINT),
    ("SMALLINT", SqlType::SMALLINT),
    ("INTEGER", SqlType::INTEGER),
    ("INT", SqlType::INTEGER),
    ("BIGINT", SqlType::BIGINT),
    ("FLOAT", SqlType::Float),
    ("REAL", SqlType::Float),
    ("DOUBLE PRECISION", SqlType::Float),
    ("DATE", SqlType::Date),
];

const BYTES_TYPES: [(&str, StringKind); 3] =
    [("BYTE", StringKind::Fixed), ("VARBYTE", StringKind::Varying), ("BLOB", StringKind::Lob)];

/// The character string types by name. A name precedes any shorter name that is its prefix.
const TEXT_TYPES: [(&str, StringKind); 12] = [
    ("CHARACTER VARYING", StringKind::Varying),
    ("CHARACTER LARGE OBJECT", StringKind::Lob),
    ("CHARACTER", StringKind::Fixed),
    ("CHAR", StringKind::Fixed),
    ("GRAPHIC", StringKind::Fixed),
    ("VARCHAR", StringKind::Varying),
    ("VARGRAPHIC", StringKind::Varying),
    ("LONG VARCHAR", StringKind::Varying),
    ("LONG VARGRAPHIC", StringKind::Varying),
    ("CLOB", StringKind::Lob),
    ("JSON", StringKind::Json),
    ("XML", StringKind::Xml),
];

/// The declared precision and scale of a DECIMAL or NUMBER.
#[derive(Default)]
struct DeclaredDigits {
    precision: Option<u8>,
    scale: Option<u8>,
}

/// Parses a built-in type in the syntax of CREATE TABLE, such as `CHAR(10)`.
pub fn parse_type_name(text: &str) -> Result<SqlType> {
    let statements = tokenize_request(text)?;
    let mut parser = Parser::new(None, &statements[0]);
    let data_type = parser.parse_data_type()?;
    parser.expect_end()?;
    Ok(data_type)
}

impl Parser<'_> {
    /// Parses a built-in or user-defined type.
    pub fn parse_data_type(&mut self) -> Result<SqlType> {
        if let Some((_, data_type)) = SIMPLE_TYPES.into_iter().find(|(name, _)| self.accept_phrase(name)) {
            Ok(data_type)
        } else if let Some((name, kind)) = TEXT_TYPES.into_iter().find(|(name, _)| self.accept_phrase(name)) {
            self.parse_text_attributes(name, kind).map(SqlType::Text)
        } else if let Some((_, kind)) = BYTES_TYPES.into_iter().find(|(name, _)| self.accept_phrase(name)) {
            let length = self.parse_length(get_default_length(kind), get_max_bytes(kind))?;
            Ok(SqlType::Bytes { kind, length })
        } else if self.accept_any(&["DECIMAL", "DEC", "NUMERIC"]).is_some() {
            let DeclaredDigits { precision, scale } =
                self.parse_declared_digits(|parser| parser.parse_integer().map(Some))?;
            Ok(SqlType::Decimal {
                precision: precision.unwrap_or(DEFAULT_DECIMAL_PRECISION),
                scale: scale.unwrap_or(0),
            })
        } else if self.accept_phrase("NUMBER") {
            let DeclaredDigits { precision, scale } = self.parse_declared_digits(Self::parse_number_precision)?;
            Ok(SqlType::Number { precision, scale })
        } else if self.accept_phrase("TIME") {
            self.parse_time_attributes().map(SqlType::Time)
        } else if self.accept_phrase("TIMESTAMP") {
            self.parse_time_attributes().map(SqlType::Timestamp)
        } else if self.accept_phrase("INTERVAL") {
            self.parse_interval_qualifier(DEFAULT_INTERVAL_PRECISION)
        } else if self.accept_phrase("PERIOD") {
            Ok(SqlType::Period(Box::new(self.parse_parenthesized(Self::parse_data_type)?)))
        } else {
            self.parse_user_defined_type()
        }
    }

    /// Parses a qualifier such as `DAY(4) TO SECOND(2)`. `default_precision` applies to the leading field.
    pub fn parse_interval_qualifier(&mut self, default_precision: u8) -> Result<SqlType> {
        let leading_field = self.expect_any(&INTERVAL_FIELDS)?;
        let leading_arguments = self.parse_optional_list(Self::parse_integer)?;
        let get_argument = |index: usize, default: u8, max: u8| {
            leading_arguments.get(index).map_or(default, |&argument| argument.min(max.into()) as u8)
        };

        let mut name = leading_field.to_owned();
        if self.accept_phrase("TO") {
            name += &format!(" TO {}", self.expect_any(&INTERVAL_FIELDS)?);
        }
        let Some(qualifier_index) = INTERVAL_QUALIFIERS.iter().position(|qualifier| qualifier.name == name) else {
            return Err(self.build_expected_error("an interval's fields"));
        };

        let precision = get_argument(0, default_precision, MAX_INTERVAL_PRECISION);
        let fraction_digits = if name.ends_with("SECOND") {
            self.parse_fraction_digits(get_argument(1, MAX_FRACTION_DIGITS, MAX_FRACTION_DIGITS))?
        } else {
            0
        };
        Ok(SqlType::Interval { qualifier_index, precision, fraction_digits })
    }

    /// Parses an optional `(precision)` or `(precision, scale)`.
    fn parse_declared_digits(
        &mut self,
        parse_precision: fn(&mut Self) -> Result<Option<usize>>,
    ) -> Result<DeclaredDigits> {
        if !self.is_at("(") {
            return Ok(DeclaredDigits::default());
        }

        let (precision, scale) = self.parse_parenthesized(|parser| {
            let precision = parse_precision(parser)?;
            let scale = if parser.accept_phrase(",") { Some(parser.parse_integer()?) } else { precision.map(|_| 0) };
            Ok((precision, scale))
        })?;

        let max_precision = usize::from(MAX_DECIMAL_PRECISION);
        let effective_precision = precision.unwrap_or(max_precision);
        if !(1..=max_precision).contains(&effective_precision) || scale.unwrap_or(0) > effective_precision {
            return Err(Diagnostic::new_syntax_error(format!(
                "expected 1 <= precision <= {max_precision} and scale <= precision, found ({effective_precision}, {})",
                scale.unwrap_or(0)
            )));
        }

        Ok(DeclaredDigits { precision: precision.map(|digits| digits as u8), scale: scale.map(|digits| digits as u8) })
    }

    fn parse_number_precision(&mut self) -> Result<Option<usize>> {
        if self.accept_phrase("*") { Ok(None) } else { self.parse_integer().map(Some) }
    }

    /// Parses an optional `(n)`, `(nK)`, `(nM)` or `(nG)`. If `default_length` is `None`, the length is mandatory.
    fn parse_length(&mut self, default_length: Option<usize>, max_length: usize) -> Result<usize> {
        let length =
            if self.is_at("(") { Some(self.parse_parenthesized(Self::parse_scaled_integer)?) } else { default_length };

        length.filter(|length| (1..=max_length).contains(length)).ok_or_else(|| {
            Diagnostic::new_syntax_error(format!("expected a length from 1 to {max_length}, found {length:?}"))
        })
    }

    fn parse_scaled_integer(&mut self) -> Result<usize> {
        let integer = self.parse_integer()?;
        let suffix = LENGTH_MULTIPLIERS.into_iter().find(|(suffix, _)| self.accept_phrase(suffix));
        Ok(suffix.map_or(integer, |(_, multiplier)| integer.saturating_mul(multiplier)))
    }

    fn parse_time_attributes(&mut self) -> Result<TimeAttributes> {
        let fraction_digits = self.parse_fraction_digits(MAX_FRACTION_DIGITS)?;
        Ok(TimeAttributes { fraction_digits, has_zone: self.accept_phrase("WITH TIME ZONE") })
    }

    fn parse_fraction_digits(&mut self, default_digits: u8) -> Result<u8> {
        if !self.is_at("(") {
            return Ok(default_digits);
        }

        let digit_count = self.parse_parenthesized(Self::parse_integer)?;
        if digit_count > MAX_FRACTION_DIGITS.into() {
            return Err(Diagnostic::new_syntax_error(format!("precision {digit_count} exceeds {MAX_FRACTION_DIGITS}")));
        }
        Ok(digit_count as u8)
    }

    /// Parses the length and character set that follow `type_name`.
    ///
    /// The character set is UNICODE unless another is declared, as for a user whose default is UNICODE.
    fn parse_text_attributes(&mut self, type_name: &str, kind: StringKind) -> Result<TextType> {
        let max_bytes = get_max_bytes(kind);
        let default_length = if type_name.starts_with("LONG") { Some(max_bytes) } else { get_default_length(kind) };
        let length = self.parse_length(default_length, max_bytes)?;

        // A type that defaults to the maximum length is shortened to fit its character set instead of being rejected.
        let is_clamped = default_length == Some(max_bytes);
        let max_two_byte_length = max_bytes / 2;
        let requires_single_bytes = !is_clamped && length > max_two_byte_length;

        let declared_charset = if self.accept_phrase("CHARACTER SET") {
            Some(self.expect_any(&["LATIN", "UNICODE", "GRAPHIC"])?)
        } else {
            None
        };
        let charset = match declared_charset {
            _ if type_name.ends_with("GRAPHIC") => Charset::Graphic,
            Some("GRAPHIC") => Charset::Graphic,
            Some("LATIN") => Charset::Latin,
            None if requires_single_bytes => Charset::Latin,
            _ => Charset::Unicode,
        };
        if requires_single_bytes && charset != Charset::Latin {
            let description = format!("the maximum length for a two-byte character set is {max_two_byte_length}");
            return Err(Diagnostic::new_syntax_error(description));
        }

        let length = if charset == Charset::Latin { length } else { length.min(max_two_byte_length) };
        Ok(TextType { kind, length, charset, is_case_specific: self.is_ansi_mode })
    }

    fn parse_user_defined_type(&mut self) -> Result<SqlType> {
        self.accept_phrase(&format!("{TYPES_DATABASE} ."));
        if !matches!(self.peek_token(0), Some(Token::Word(_) | Token::QuotedName(_))) {
            return Err(self.build_expected_error("a data type"));
        }

        let name = self.parse_name()?;
        match self.get_context()?.find_object(TYPES_DATABASE, &name)?.map(|object| object.kind) {
            Some(ObjectKind::Type { is_array }) => Ok(SqlType::UserDefined { name, is_array }),
            _ if name.eq_ignore_ascii_case("ST_GEOMETRY") => Ok(SqlType::UserDefined { name, is_array: false }),
            _ => Err(Diagnostic::new_syntax_error(format!("Data Type \"{name}\" does not match a Defined Type name"))),
        }
    }
}

fn get_max_bytes(kind: StringKind) -> usize {
    match kind {
        StringKind::Fixed | StringKind::Varying => MAX_STRING_BYTES,
        StringKind::Lob | StringKind::Xml => MAX_LOB_BYTES,
        StringKind::Json => MAX_JSON_BYTES,
    }
}

/// Returns the length of a string type of `kind` without a declared length, or `None` if a length is mandatory.
fn get_default_length(kind: StringKind) -> Option<usize> {
    match kind {
        StringKind::Fixed => Some(1),
        StringKind::Varying => None,
        StringKind::Lob | StringKind::Json | StringKind::Xml => Some(get_max_bytes(kind)),
    }
}
