//! Parses and quotes one value in a separated list, such as a connection string or a qualified name.

/// The delimiters of the values in a list. A closing quote inside a quoted value is doubled.
#[derive(Clone, Copy)]
pub struct ValueSyntax {
    /// The character that starts a quoted value.
    pub opening_quote: char,
    /// The character that ends a quoted value.
    pub closing_quote: char,
    /// The character that follows each value except the last.
    pub separator: char,
}

impl ValueSyntax {
    /// The syntax of an ODBC connection string.
    pub const ODBC: Self = Self { opening_quote: '{', closing_quote: '}', separator: ';' };
    /// The syntax of the parameters in a Teradata JDBC URL.
    pub const JDBC: Self = Self { opening_quote: '\'', closing_quote: '\'', separator: ',' };

    /// Returns the value at the start of `text`, and the text after its separator. An unquoted value is trimmed.
    ///
    /// Returns `None` if a quote is not closed, or if the closing quote is followed by something other than a separator.
    pub fn parse_value(self, text: &str) -> Option<(String, &str)> {
        let Some(mut remainder) = text.trim_start().strip_prefix(self.opening_quote) else {
            let (value, remainder) = text.split_once(self.separator).unwrap_or((text, ""));
            return Some((value.trim().into(), remainder));
        };
        let mut value = String::new();

        loop {
            let (segment, after_quote) = remainder.split_once(self.closing_quote)?;
            value.push_str(segment);

            match after_quote.strip_prefix(self.closing_quote) {
                Some(after_doubled_quote) => remainder = after_doubled_quote,
                None if after_quote.trim().is_empty() => return Some((value, "")),
                None => return Some((value, after_quote.trim_start().strip_prefix(self.separator)?)),
            }
            value.push(self.closing_quote);
        }
    }

    /// Encloses `value` in quotes.
    pub fn quote_value(self, value: &str) -> String {
        let Self { opening_quote, closing_quote, .. } = self;
        let escaped_value = value.replace(closing_quote, &format!("{closing_quote}{closing_quote}"));

        format!("{opening_quote}{escaped_value}{closing_quote}")
    }
}
