//! Tests of conversions through `ColumnBuilder`.

use std::iter::once;

use proptest::prelude::*;

use super::*;
use crate::{column::Column, render::ColumnView, source_type::SourceType};

/// The result of converting one value.
#[derive(Debug, PartialEq)]
enum Conversion {
    /// The text of the converted value.
    Converted(String),
    /// The reason why the value was rejected.
    Rejected(String),
}

impl Conversion {
    #[track_caller]
    fn assert_converted(self, expected_text: &str) {
        assert_eq!(self, Self::Converted(expected_text.into()));
    }

    #[track_caller]
    fn assert_rejected(self, expected_reason: &str) {
        assert_eq!(self, Self::Rejected(expected_reason.into()));
    }
}

/// Converts the one value that `push_value` appends.
fn convert_value(
    source_type: SourceType,
    target_type: &str,
    push_value: impl FnOnce(&mut ColumnBuilder),
) -> Conversion {
    let column = Column { hive_type: target_type.parse().unwrap(), ..Column::new("c", source_type) };
    let mut builder = ColumnBuilder::new(0, &column);
    let mut bad_values = Vec::new();

    push_value(&mut builder);
    let array = builder.finish_array(&mut bad_values);

    assert_eq!(array.len(), 1);
    assert_eq!(array.null_count(), bad_values.len());
    match bad_values.pop() {
        Some(bad_value) => Conversion::Rejected(bad_value.reason),
        None => Conversion::Converted(ColumnView::new(&array, column.hive_type).format_value(0)),
    }
}

/// Converts `text` from both UTF-16 and UTF-8, and asserts that the results are equal.
fn convert_text(source_type: SourceType, target_type: &str, text: &str) -> Conversion {
    let code_units: Vec<u16> = text.encode_utf16().collect();

    let from_utf16 =
        convert_value(source_type.clone(), target_type, |builder| builder.push_utf16(once(Some(&code_units[..]))));
    let from_utf8 = convert_value(source_type, target_type, |builder| builder.push_text(once(Some(text.as_bytes()))));

    assert_eq!(from_utf16, from_utf8);
    from_utf16
}

fn convert_integer(target_type: &str, value: i64) -> Conversion {
    convert_value(SourceType::BigInt, target_type, |builder| builder.push_integers(once(Some(value))))
}

fn convert_double(target_type: &str, value: f64) -> Conversion {
    convert_value(SourceType::Float, target_type, |builder| builder.push_floats(once(Some(value))))
}

/// Builds up to four adjacent spans in `text`. A length of 100 or more represents `width`, to exercise the bulk copy.
fn build_spans(text: &str, lengths_and_nulls: &[(u8, bool)], width: usize) -> Vec<TextSpan> {
    let mut spans = Vec::new();
    let mut start = 0;

    for &(length, is_null) in lengths_and_nulls.iter().take(width % 5) {
        let requested_length = if length >= 100 { width } else { length.into() };
        let length = requested_length.min(text.len() - start);
        spans.push(TextSpan { start, length, is_null });
        start += length;
    }
    spans
}

#[test]
fn padding_is_trimmed_only_beyond_the_declared_char_length() {
    convert_text(SourceType::Char(3), "CHAR(3)", "é        ").assert_converted("é  ");
    convert_text(SourceType::Char(3), "STRING", " a       ").assert_converted(" a ");
    convert_text(SourceType::Char(9), "VARCHAR(2)", "ab       ").assert_converted("ab");
    convert_text(SourceType::Varchar(5), "VARCHAR(5)", "a  ").assert_converted("a  ");
    convert_text(SourceType::Varchar(5), "VARCHAR(2)", "a  ").assert_rejected("is too long for VARCHAR(2)");
    convert_text(SourceType::Char(3), "CHAR(2)", "abé ").assert_rejected("is too long for CHAR(2)");
}

#[test]
fn type_overrides_validate_each_value() {
    convert_integer("TINYINT", 128).assert_rejected("is outside the range of TINYINT");
    convert_integer("DOUBLE", (1 << 53) + 1).assert_rejected("would lose precision as DOUBLE");
    convert_integer("DECIMAL(5,2)", -7).assert_converted("-7.00");
    convert_double("FLOAT", 0.1).assert_converted("0.1");
    convert_double("FLOAT", 1e300).assert_rejected("is outside the range of FLOAT");
    convert_double("INT", 1.5).assert_rejected("would lose precision as INT");
    convert_text(SourceType::Varchar(9), "INT", "12x").assert_rejected("is not a valid INT");
}

#[test]
fn decimal_mapped_to_double_is_rounded() {
    let source_type = SourceType::Decimal { precision: 38, scale: 5 };

    convert_text(source_type, "DOUBLE", "123456789012345678901.12345").assert_converted("1.2345678901234568E20");
}

#[test]
fn numbers_mapped_to_text_have_plain_notation() {
    convert_text(SourceType::Number, "STRING", "-1.5E-003").assert_converted("-0.0015");
    convert_text(SourceType::Decimal { precision: 5, scale: 2 }, "STRING", ".50").assert_converted("0.50");
}

#[test]
fn unpaired_surrogate_is_rejected() {
    convert_value(SourceType::Varchar(5), "STRING", |builder| builder.push_utf16(once(Some(&[0xd83d][..]))))
        .assert_rejected("is not valid Unicode");
}

proptest! {
    #[test]
    fn varchar_text_is_unchanged(text in "(\\PC|[ -~]|\\s){0,60}") {
        prop_assert_eq!(convert_text(SourceType::Varchar(60), "VARCHAR(60)", &text), Conversion::Converted(text));
    }

    #[test]
    fn conversion_is_idempotent_and_never_panics(
        text in "[-+0-9.eE: TZ]{0,30}|\\PC{0,12}|[0-9]{4}-[01][0-9]-[0-3][0-9][ 0-9:.+]{0,20}",
    ) {
        for target_type in ["BOOLEAN", "INT", "FLOAT", "DOUBLE", "DECIMAL(38,10)", "DATE", "TIMESTAMP", "CHAR(4)"] {
            if let Conversion::Converted(converted_text) = convert_text(SourceType::Varchar(99), target_type, &text) {
                let second_conversion = convert_text(SourceType::Varchar(99), target_type, &converted_text);
                prop_assert_eq!(second_conversion, Conversion::Converted(converted_text));
            }
        }
    }

    #[test]
    fn push_spans_matches_push_text(
        text in "[a é😀]{0,60}|[ab]{60}",
        lengths_and_nulls: Vec<(u8, bool)>,
        width in 1..40u32,
        is_fixed_width: bool,
    ) {
        let source_type = if is_fixed_width { SourceType::Char(width) } else { SourceType::Varchar(width) };
        let column = Column::new("c", source_type);
        let spans = build_spans(&text, &lengths_and_nulls, width as usize);

        let mut span_builder = ColumnBuilder::new(0, &column);
        let mut text_builder = ColumnBuilder::new(0, &column);
        for _ in 0..2 {
            span_builder.push_spans(text.as_bytes(), spans.iter().copied());
            text_builder.push_text(spans.iter().map(|span| span.get_value(text.as_bytes())));
        }

        let mut span_bad_values = Vec::new();
        let mut text_bad_values = Vec::new();
        prop_assert_eq!(&span_builder.finish_array(&mut span_bad_values), &text_builder.finish_array(&mut text_bad_values));
        prop_assert_eq!(span_bad_values, text_bad_values);
    }
}
