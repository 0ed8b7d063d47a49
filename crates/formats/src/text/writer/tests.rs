//! Checks the encoded text against a parser that follows the rules in `docs/formats.md`.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, StringArray};
use proptest::prelude::*;
use tdferry_core::{SourceType, build_arrow_schema};

use super::*;
use crate::dialect::{Enclosure, ReaderConvention, TextFlags};

/// Encodes a row of two strings and the number -1. Returns `None` if `dialect` cannot represent the row.
fn encode_row(dialect: &TextDialect, values: [Option<&str>; 2]) -> Option<String> {
    let columns = [
        Column::new("a", SourceType::Varchar(99)),
        Column::new("b", SourceType::Varchar(99)),
        Column::new("n", SourceType::Integer),
    ];
    let mut arrays = values.map(|value| Arc::new(StringArray::from(vec![value])) as ArrayRef).to_vec();
    arrays.push(Arc::new(Int32Array::from(vec![-1])));
    let batch = RecordBatch::try_new(build_arrow_schema(&columns), arrays).unwrap();

    let mut bad_values = Vec::new();
    find_unwritable_text(dialect, false, &columns, &batch, &mut bad_values);

    let mut output = Vec::new();
    let mut encoder = RowEncoder::new(dialect, &columns);
    let is_encoded = encoder.encode_batch(&batch, |_, _| panic!("one row does not fill a block")).is_ok();
    encoder.flush_block(|text, _| Ok(output.write_all(text)?)).unwrap();

    assert_eq!(is_encoded, bad_values.is_empty());
    is_encoded.then(|| String::from_utf8(output).unwrap())
}

fn parse_row(dialect: &TextDialect, line: &str) -> Vec<Option<String>> {
    let is_quote = |character: &char| Some(*character) == dialect.get_quote();
    let mut characters = line.chars().peekable();
    let mut fields = Vec::new();

    while characters.peek().is_some() {
        let mut escaped_text = String::new();
        let mut value = String::new();
        let is_quoted = characters.next_if(is_quote).is_some();
        let mut is_in_quotes = is_quoted;

        while let Some(character) = characters.next() {
            if Some(character) == dialect.escape {
                let escaped_character = characters.next().unwrap();
                escaped_text.extend([character, escaped_character]);
                value.push(match escaped_character {
                    'n' => '\n',
                    'r' => '\r',
                    other => other,
                });
            } else if is_in_quotes && is_quote(&character) && characters.next_if(is_quote).is_none() {
                is_in_quotes = false;
            } else if !is_in_quotes && dialect.is_delimiter(character) {
                break;
            } else {
                escaped_text.push(character);
                value.push(character);
            }
        }

        let can_be_null = !is_quoted || dialect.get_required_quote().is_some();
        let is_null = can_be_null && escaped_text == dialect.null_string;
        fields.push((!is_null).then_some(value));
    }
    fields
}

#[test]
fn default_directory_dialect_quotes_only_ambiguous_values() {
    let dialect = TextDialect::new_for_directory(&TextFlags::default()).unwrap();

    assert_eq!(encode_row(&dialect, [Some("say \"hi\""), None]).unwrap(), "say \"hi\",null,-1\n");
    assert_eq!(encode_row(&dialect, [Some("a,\"b\""), Some("null")]).unwrap(), "\"a,\"\"b\"\"\",\"null\",-1\n");
}

#[test]
fn default_hive_dialect_escapes_delimiters_and_the_null_marker() {
    let dialect = TextDialect::new_for_hive(&TextFlags::default(), ReaderConvention::HiveLines).unwrap();

    assert_eq!(encode_row(&dialect, [Some("a\r\n\u{1}"), Some("\\N")]).unwrap(), "a\\r\\n\\\u{1}\u{1}\\\\N\u{1}-1\n");
}

#[test]
fn dialect_without_escapes_rejects_ambiguous_values() {
    let dialect =
        TextDialect::new_for_directory(&TextFlags { field_delimiter: Some('|'), ..TextFlags::default() }).unwrap();

    for value in ["a|b", "a\nb", "a\rb", "null"] {
        assert_eq!(encode_row(&dialect, [Some(value), None]), None, "{value}");
    }
    assert_eq!(encode_row(&dialect, [Some("a,\"b\\"), Some("")]).unwrap(), "a,\"b\\||-1\n");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(4000))]
    #[test]
    fn encoded_row_parses_to_its_values(
        values in prop::array::uniform2(prop::option::of("[a,|\"'\\\\\n\r\u{1}þnN-]{0,4}|null|\\\\N")),
        field_delimiter in prop::sample::select(&[None, Some(','), Some('þ'), Some('-')]),
        escape in prop::option::of(Just('\\')),
        enclosure in prop::option::of(
            any::<bool>().prop_map(|is_required| Enclosure { quote: '"', is_required })
        ),
        null_string in prop::option::of("|null|\\\\N|n"),
        is_for_hive: bool,
    ) {
        let flags = TextFlags { field_delimiter, escape, enclosure, null_string, ..TextFlags::default() };
        let dialect = if is_for_hive {
            TextDialect::new_for_hive(&flags, ReaderConvention::HiveLines)
        } else {
            TextDialect::new_for_directory(&flags)
        };

        if let Ok(dialect) = dialect
            && let Some(line) = encode_row(&dialect, values.each_ref().map(Option::as_deref))
        {
            let expected_fields = [&values[..], &[Some("-1".into())]].concat();
            prop_assert_eq!(parse_row(&dialect, &line), expected_fields, "{:?}", line);
        }
    }
}
