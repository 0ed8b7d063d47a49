//! Detects the format of a file and reads its rows.
//!
//! Every reader returns batches in the Arrow types of `HiveType`, decoded with the writer's calendar and time zone.

#[cfg(test)]
mod tests;

use std::{io, sync::Arc};

use tdferry_core::{Error, Result};
pub use tdferry_core::{InputFile, text_format::ZoneId};

use crate::{avro, compression::codec::Codec, layout::FormatKind, orc, parquet, rcfile, sequence, text};
pub use crate::{
    decode::{
        BatchSink, DecodedBatch, FileField, ProjectedField, ReadOptions, ReadRequest, ReadSummary,
        column_builder::decode_utf8_array,
        input_stream::{InputStream, read_exact_range},
        normalize::convert_arrow_type,
    },
    dialect::parse_rules::{TextParseRules, TextProducer},
    text::reader::{TextHeader, detect_header_and_delimiters},
};

/// The number of leading bytes from which the format is detected.
const DETECTION_BYTES: u64 = 64;
const FORMAT_EXTENSIONS: [(&str, FormatKind); 3] =
    [(".orc", FormatKind::Orc), (".parquet", FormatKind::Parquet), (".avro", FormatKind::Avro)];
/// The extensions of containers that would otherwise be misread as text.
const UNSUPPORTED_EXTENSIONS: [&str; 5] = [".lzo_deflate", ".zip", ".xz", ".xlsx", ".xls"];

/// A file whose format has been detected.
#[derive(Clone)]
pub struct SourceFile {
    file: Arc<dyn InputFile>,
    /// The format that the magic bytes and the file name indicate.
    pub kind: FormatKind,
    /// The codec that the file name indicates, which applies only to text.
    pub codec: Codec,
}

impl SourceFile {
    /// Detects the format of `file`, and fails if it differs from the `declared_kind` of the file's table.
    pub fn open(file: Arc<dyn InputFile>, file_name: &str, declared_kind: Option<FormatKind>) -> Result<Self> {
        let head = file.read_range(0..DETECTION_BYTES)?;
        let magic_kind =
            if declared_kind == Some(FormatKind::Text) { None } else { detect_format_by_magic(&*file, &head)? };
        let extension_kind =
            FORMAT_EXTENSIONS.into_iter().find(|(extension, _)| file_name.ends_with(extension)).map(|(_, kind)| kind);
        let kind = magic_kind.or(declared_kind).or(extension_kind).unwrap_or(FormatKind::Text);

        if let Some(declared_kind) = declared_kind
            && declared_kind != kind
        {
            return Err(Error::new_failed(format!(
                "the file is {}, but its table declares {}",
                kind.to_hive_keyword(),
                declared_kind.to_hive_keyword()
            )));
        }

        let lowercase_name = file_name.to_lowercase();
        if kind == FormatKind::Text
            && let Some(extension) =
                UNSUPPORTED_EXTENSIONS.iter().find(|&extension| lowercase_name.ends_with(extension))
        {
            return Err(Error::new_failed(format!("{extension} files are not supported"))
                .with_hint("Save the data as CSV, uncompressed or with gzip."));
        }

        Ok(Self { file, kind, codec: Codec::from_file_name(file_name) })
    }

    /// Reads the top-level fields, or returns `None` for a format without a schema.
    pub fn read_fields(&self) -> Result<Option<Vec<FileField>>> {
        match self.kind {
            FormatKind::Orc => orc::reader::read_fields(&*self.file).map(Some),
            FormatKind::Parquet => parquet::reader::read_fields(&*self.file).map(Some),
            FormatKind::Avro => avro::reader::read_fields(&self.file).map(Some),
            FormatKind::Text | FormatKind::Sequence | FormatKind::RcFile => Ok(None),
        }
    }

    /// Reads the start of a text file, decompressed and transcoded to UTF-8.
    pub fn read_text_sample(&self, rules: &TextParseRules) -> Result<Vec<u8>> {
        text::reader::read_sample(&self.file, self.codec, rules)
    }

    /// Returns true if the file can be read in byte-range splits.
    pub fn is_splittable(&self, rules: &TextParseRules) -> bool {
        self.kind != FormatKind::Text || text::reader::is_splittable(self.codec, rules)
    }

    /// Reads the split and fields of `request`, and passes each batch to `sink`.
    pub fn read_split(&self, request: &ReadRequest<'_>, sink: BatchSink<'_>) -> Result<ReadSummary> {
        match self.kind {
            FormatKind::Text => text::reader::read_split(&self.file, self.codec, request, sink),
            FormatKind::Sequence => sequence::reader::read_split(&self.file, request, sink),
            FormatKind::RcFile => rcfile::reader::read_split(&self.file, request, sink),
            FormatKind::Avro => avro::reader::read_split(&self.file, request, sink),
            FormatKind::Orc => orc::reader::read_split(&*self.file, request, sink),
            FormatKind::Parquet => parquet::reader::read_split(&self.file, request, sink),
        }
    }
}

/// Returns the format that the magic bytes of `file` indicate. `head` is the start of `file`.
fn detect_format_by_magic(file: &dyn InputFile, head: &[u8]) -> io::Result<Option<FormatKind>> {
    // Text can start with the same letters, so a control byte or a second signature must confirm the format.
    let has_control_byte = head.iter().any(|&byte| byte < b'\t' && byte != 1);
    let head_contains = |needle: &[u8]| memchr::memmem::find(head, needle).is_some();

    Ok(match head {
        [b'O', b'R', b'C', ..] if has_control_byte || has_trailer(file, orc::MAGIC.as_bytes(), 1)? => {
            Some(FormatKind::Orc)
        }
        [b'P', b'A', b'R', b'1', ..] if has_control_byte || has_trailer(file, parquet::MAGIC, 0)? => {
            Some(FormatKind::Parquet)
        }
        [b'O', b'b', b'j', 1, ..] if has_control_byte || head_contains(b"avro.") => Some(FormatKind::Avro),
        [b'R', b'C', b'F', 1, 0 | 1, ..] => Some(FormatKind::RcFile),
        [b'S', b'E', b'Q', 6, ..] if head_contains(b"RCFile") => Some(FormatKind::RcFile),
        [b'S', b'E', b'Q', 6, ..] => Some(FormatKind::Sequence),
        _ => None,
    })
}

/// Returns true if `magic` ends `distance_from_end` bytes before the end of `file`.
fn has_trailer(file: &dyn InputFile, magic: &[u8], distance_from_end: u64) -> io::Result<bool> {
    let end = file.get_length().saturating_sub(distance_from_end);
    Ok(file.read_range(end.saturating_sub(magic.len() as u64)..end)? == magic)
}
