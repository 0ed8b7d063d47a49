//! A fast path for a record that has the same keys and whitespace as the previous record: only values are scanned.

use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;

/// A member of a JSON object.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    /// The JSON of the member's value.
    pub value: &'a str,
    /// The index of the bound field that the member's key names.
    pub field_index: Option<usize>,
}

/// A successfully parsed record, with a slot in place of each value.
#[derive(Default)]
pub(super) struct RecordTemplate {
    text: String,
    slots: Vec<ValueSlot>,
    /// The range of `text` after the last value.
    suffix: Range<usize>,
}

struct ValueSlot {
    /// The range of the template's text between the previous value and this slot's value.
    prefix: Range<usize>,
    field_index: Option<usize>,
}

impl RecordTemplate {
    /// Makes `json` the template. The values of `members` must be slices of `json`, in order.
    pub fn set_record(&mut self, json: &str, members: &[Member<'_>]) {
        json.clone_into(&mut self.text);
        self.slots.clear();

        let mut previous_end = 0;
        for &Member { value, field_index } in members {
            let value_start = value.as_ptr().addr() - json.as_ptr().addr();
            self.slots.push(ValueSlot { prefix: previous_end..value_start, field_index });
            previous_end = value_start + value.len();
        }
        self.suffix = previous_end..json.len();
    }

    /// Returns true if `json` differs from the template only in its values, and `visit_field` accepts each field.
    ///
    /// `visit_field` receives a field's index, its JSON value, and whether the value is a string without escapes.
    #[inline]
    pub fn match_record<'a>(&self, json: &'a str, mut visit_field: impl FnMut(usize, &'a str, bool) -> bool) -> bool {
        let template = self.text.as_bytes();
        let mut offset = 0;

        for ValueSlot { prefix, field_index } in &self.slots {
            let Some(rest) = json.as_bytes()[offset..].strip_prefix(&template[prefix.clone()]) else { return false };
            offset += prefix.len();

            let (length, is_plain_string) = match rest {
                [b'"', content @ ..] if let Some(length) = scan_plain_string(content) => (length + 2, true),
                [b'-' | b'0'..=b'9', ..] if let Some(length) = scan_plain_number(rest) => (length, false),
                [b'n', b'u', b'l', b'l', ..] => ("null".len(), false),
                // The parser would skip leading whitespace, which the length would then omit.
                [b'!'..=b'~', ..] if let Some(length) = scan_any_value(&json[offset..]) => (length, false),
                _ => return false,
            };

            if let Some(field_index) = *field_index
                && !visit_field(field_index, &json[offset..offset + length], is_plain_string)
            {
                return false;
            }
            offset += length;
        }

        !self.slots.is_empty() && json.as_bytes()[offset..] == template[self.suffix.clone()]
    }
}

/// Returns the length of the JSON value at the start of `json`.
fn scan_any_value(json: &str) -> Option<usize> {
    let value = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(json)).ok()?;
    Some(value.get().len())
}

/// Returns the offset of the closing quote in `content`, unless an escape or a control character precedes it.
#[inline]
fn scan_plain_string(content: &[u8]) -> Option<usize> {
    let offset = find_special_byte(content)?;
    (content[offset] == b'"').then_some(offset)
}

/// Returns the offset of the first quote, backslash or control character. Eight bytes are tested at a time.
#[inline]
fn find_special_byte(bytes: &[u8]) -> Option<usize> {
    const WORD_BYTES: usize = size_of::<u64>();
    const LOW_BITS: u64 = u64::from_le_bytes([0x01; WORD_BYTES]);
    const HIGH_BITS: u64 = u64::from_le_bytes([0x80; WORD_BYTES]);

    // Each mask has the high bit of the first matching byte set. A borrow may also set it in later bytes.
    let mask_less_than = |word: u64, limit: u8| word.wrapping_sub(LOW_BITS * u64::from(limit)) & !word & HIGH_BITS;
    let mask_equal_to = |word: u64, byte: u8| mask_less_than(word ^ (LOW_BITS * u64::from(byte)), 1);

    let (words, remainder) = bytes.as_chunks::<WORD_BYTES>();
    for (word_index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let mask = mask_less_than(word, b' ') | mask_equal_to(word, b'"') | mask_equal_to(word, b'\\');
        if mask != 0 {
            return Some(WORD_BYTES * word_index + (mask.trailing_zeros() / u8::BITS) as usize);
        }
    }

    let remainder_offset = remainder.iter().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\'))?;
    Some(WORD_BYTES * words.len() + remainder_offset)
}

/// Returns the length of the number at the start of `bytes`, if the number is valid and has no exponent.
#[inline]
fn scan_plain_number(bytes: &[u8]) -> Option<usize> {
    let count_digits = |start: usize| bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();

    let integer_start = usize::from(bytes[0] == b'-');
    let integer_length = count_digits(integer_start);
    if integer_length == 0 || (integer_length > 1 && bytes[integer_start] == b'0') {
        return None;
    }

    let mut length = integer_start + integer_length;
    if bytes.get(length) == Some(&b'.') {
        let fraction_length = count_digits(length + 1);
        if fraction_length == 0 {
            return None;
        }
        length += 1 + fraction_length;
    }

    let has_exponent = matches!(bytes.get(length), Some(b'e' | b'E'));
    (!has_exponent).then_some(length)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const VALUE_PATTERN: &str = r#""[a-c é\t"\\n]{0,20}"|[-0-9.eE+]{1,5}|null|nul|true|[\[\]1, ]{1,4}"#;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(9), ..Default::default() })]

        #[test]
        fn template_accepts_exactly_the_values_that_the_parser_accepts(value in VALUE_PATTERN) {
            let record = r#"{"a": 1, "b":2}"#;
            let members = [
                Member { value: &record[6..7], field_index: Some(0) },
                Member { value: &record[13..14], field_index: Some(1) },
            ];
            let mut template = RecordTemplate::default();
            template.set_record(record, &members);

            let json = format!(r#"{{"a": {value}, "b":{value}}}"#);
            let mut visited_values = Vec::new();
            let is_match = template.match_record(&json, |_, text, _| {
                visited_values.push(text);
                true
            });

            prop_assert_eq!(is_match, serde_json::from_str::<&RawValue>(&value).is_ok_and(|raw| raw.get() == value));
            prop_assert!(!is_match || visited_values == [&value, &value]);
        }
    }
}
