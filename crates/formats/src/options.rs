//! The format flags of a job, before they are resolved against an existing table.

use tdferry_core::Result;

use crate::{
    calendar::Calendar,
    compression::codec::Codec,
    dialect::{ReaderConvention, TextDialect, TextFlags},
    file_format::FileFormat,
    layout::{FileLayout, FormatKind},
    orc::writer::BloomFilterOptions,
    properties::HiveProperties,
};

/// The format that the user requested. A field is `None` if its flag was not specified.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FormatOptions {
    /// The file format.
    pub kind: Option<FormatKind>,
    /// The value of `--compression-codec`.
    pub codec: Option<Codec>,
    /// Whether `--compress` was specified.
    pub compress: bool,
    /// The calendar for dates before 1582.
    pub calendar: Calendar,
    /// The delimiters and null markers.
    pub text: TextFlags,
}

impl FormatOptions {
    /// Returns the format of files that do not belong to an existing table.
    ///
    /// Text follows Hive's conventions if `is_for_hive`, and Sqoop's otherwise.
    pub fn to_file_format(&self, is_for_hive: bool) -> Result<FileFormat> {
        let layout = match self.kind.unwrap_or(FormatKind::Text) {
            FormatKind::Text if is_for_hive => {
                FileLayout::Text(TextDialect::new_for_hive(&self.text, ReaderConvention::HiveLines)?)
            }
            FormatKind::Text => FileLayout::Text(TextDialect::new_for_directory(&self.text)?),
            FormatKind::Sequence => {
                FileLayout::Sequence(TextDialect::new_for_hive(&self.text, ReaderConvention::HiveRecords)?)
            }
            FormatKind::RcFile => {
                FileLayout::RcFile(TextDialect::new_for_hive(&self.text, ReaderConvention::HiveRecords)?)
            }
            FormatKind::Avro => FileLayout::Avro,
            FormatKind::Orc => FileLayout::Orc,
            FormatKind::Parquet => FileLayout::Parquet,
        };

        Ok(FileFormat { calendar: self.calendar, ..FileFormat::new(layout, self.codec, self.compress)? })
    }

    /// Returns the format of files for an existing table with `layout`.
    ///
    /// The table's `properties` select the codec unless the user requested one.
    pub fn to_table_file_format(&self, mut layout: FileLayout, properties: &HiveProperties) -> Result<FileFormat> {
        if let FileLayout::Text(dialect) | FileLayout::Sequence(dialect) | FileLayout::RcFile(dialect) = &mut layout {
            dialect.delimiter_replacement.clone_from(&self.text.delimiter_replacement);
        }

        // An unsupported codec is ignored: the property is only a preference, and readers accept any codec.
        let table_codec = layout.get_kind().get_codec_property_key().and_then(|key| properties.get(key)?.parse().ok());
        let bloom_filters = BloomFilterOptions::from_properties(properties).filter(|_| layout == FileLayout::Orc);
        let format = FileFormat::new(layout, self.codec.or(table_codec), self.compress)?;

        Ok(FileFormat { calendar: self.calendar, bloom_filters, ..format })
    }
}
