//! Sqoop's `--options-file`, which has one argument on each line.

use tdferry_core::{Context, Error, ErrorContext, Result};

use crate::config::text_file::read_text_file;

/// The flag whose value is the path of an options file.
pub const FLAG: &str = "--options-file";

/// Returns `arguments` with each `--options-file` replaced by the arguments in its file.
pub fn expand_options_files(arguments: &[String]) -> Result<Vec<String>> {
    let mut expanded_arguments = Vec::new();
    let mut remaining_arguments = arguments.iter();

    while let Some(argument) = remaining_arguments.next() {
        let path = if argument == FLAG {
            remaining_arguments.next().ok_or_else(|| Error::new_usage(format!("{FLAG} requires a file path")))?
        } else if let Some((FLAG, path)) = argument.split_once('=') {
            path
        } else {
            expanded_arguments.push(argument.clone());
            continue;
        };

        let file_arguments = read_text_file(path).and_then(|text| parse_options(&text));
        expanded_arguments.extend(file_arguments.context(|| ErrorContext::Flag(format!("{FLAG} {path}")))?);
    }
    Ok(expanded_arguments)
}

/// Parses the text of an options file. `#` starts a comment line, and a trailing backslash continues a line.
fn parse_options(text: &str) -> Result<Vec<String>> {
    let mut arguments = Vec::new();
    let mut logical_line = String::new();

    for (line_number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        if let Some(continued_text) = line.strip_suffix('\\') {
            logical_line += continued_text;
            continue;
        }
        logical_line += line;

        // A flag and its value are also accepted on one line, although Sqoop rejects that syntax.
        let mut remaining = logical_line.as_str();
        while let Some((flag, value)) = remaining.split_once([' ', '\t'])
            && flag.starts_with("--")
            && flag != "--"
            && !flag.contains('=')
        {
            arguments.push(flag.into());
            remaining = value.trim_start();
        }
        arguments.push(strip_quotes(remaining, line_number)?.into());
        logical_line.clear();
    }

    if !logical_line.is_empty() {
        return Err(Error::new_usage("the last line ends in a backslash; expected a continuation line"));
    }
    Ok(arguments)
}

/// Removes the quotes that enclose all of `text`. Text such as `'a' = b` is returned unchanged.
fn strip_quotes(text: &str, line_number: usize) -> Result<&str> {
    for quote in ['"', '\''] {
        let Some(after_quote) = text.strip_prefix(quote) else {
            continue;
        };
        if !after_quote.contains(quote) {
            return Err(Error::new_usage(format!("line {line_number} has an unterminated quote")));
        }
        return Ok(after_quote.strip_suffix(quote).unwrap_or(text));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_logical_line_is_an_argument() {
        let text =
            "# login\r\nimport\r\n\r\n  --where\n a = 'b'\n--query\nSELECT 1 \\\n FROM t\n\"  x \"\n--table 'a b'\n";

        assert_eq!(
            parse_options(text).unwrap(),
            ["import", "--where", "a = 'b'", "--query", "SELECT 1 FROM t", "  x ", "--table", "a b"]
        );
    }

    #[test]
    fn unterminated_quote_is_reported_with_its_line_number() {
        assert!(parse_options("a\n'b").unwrap_err().message().contains("line 2"));
    }
}
