//! A fully resolved output format, and the selection of its writer.

use std::fmt;

use serde::{Deserialize, Serialize};
use tdferry_core::{Column, Error, HiveType, OutputFile, Result, SourceType, identifiers};

use crate::{
    avro::writer::AvroWriter,
    calendar::Calendar,
    compression::codec::Codec,
    dialect::TextDialect,
    encode::{FormatWriter, WriterResources, rebase::RebasingWriter},
    layout::FileLayout,
    orc::writer::{BloomFilterOptions, OrcWriter},
    parquet::writer::ParquetWriter,
    rcfile::writer::RcFileWriter,
    sequence::writer::SequenceFileWriter,
    text::writer::TextWriter,
};

/// A layout, a codec that the layout supports, and the other settings of a writer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileFormat {
    /// The file format and its text dialect.
    pub layout: FileLayout,
    /// The compression codec.
    pub codec: Codec,
    /// The calendar for dates before 1582, in the layouts that store day numbers.
    pub calendar: Calendar,
    /// The Bloom filters that an ORC table requests.
    pub bloom_filters: Option<BloomFilterOptions>,
    /// Whether an existing table declares the layout, in which case flags cannot override it.
    pub is_declared: bool,
}

impl FileFormat {
    /// Creates a format, and fails if `layout` does not support `codec`.
    ///
    /// Without a `codec`, ORC uses zlib and Parquet uses Snappy. The other layouts use deflate if `compress` is set.
    pub fn new(layout: FileLayout, codec: Option<Codec>, compress: bool) -> Result<Self> {
        let codec = match (&layout, codec) {
            // Hive's reader silently returns no rows from an RCFile that is compressed with bzip2.
            (
                FileLayout::Orc | FileLayout::Parquet | FileLayout::RcFile(_) | FileLayout::RcBinary,
                Some(Codec::Bzip2),
            ) => {
                return Err(Error::new_usage(format!("{layout} files cannot be compressed with bzip2"))
                    .with_hint("Use --compression-codec none, gzip, snappy, lz4 or zstd."));
            }
            (_, Some(Codec::Lzop)) if !matches!(layout, FileLayout::Text(_)) => {
                return Err(Error::new_usage(format!("{layout} files cannot be compressed with lzop"))
                    .with_hint("Use --compression-codec none, gzip, snappy or zstd."));
            }
            (FileLayout::Avro, Some(Codec::Lz4)) => {
                return Err(Error::new_usage("Avro files cannot be compressed with lz4")
                    .with_hint("Use --compression-codec none, deflate, bzip2, snappy or zstd."));
            }
            (FileLayout::Avro, None) if compress => Codec::Zlib,
            (FileLayout::Orc, None) | (FileLayout::Orc | FileLayout::Avro, Some(Codec::Gzip)) => Codec::Zlib,
            (FileLayout::Parquet, Some(Codec::Zlib)) => Codec::Gzip,
            (_, Some(codec)) => codec,
            (FileLayout::Parquet, None) => Codec::Snappy,
            (_, None) if compress => Codec::Gzip,
            (_, None) => Codec::None,
        };

        Ok(Self { layout, codec, calendar: Calendar::default(), bloom_filters: None, is_declared: false })
    }

    /// Returns the file name extension. Hadoop infers the codec of a text file only from the extension.
    pub fn get_extension(&self) -> &'static str {
        match self.layout {
            FileLayout::Text(_) => self.codec.get_extension(),
            FileLayout::Sequence(_) | FileLayout::RcFile(_) | FileLayout::RcBinary => "",
            FileLayout::Avro => ".avro",
            FileLayout::Orc => ".orc",
            FileLayout::Parquet => ".parquet",
        }
    }

    /// Returns the text dialect, or `None` for a format that stores binary values.
    pub fn dialect(&self) -> Option<&TextDialect> {
        self.layout.get_dialect()
    }

    /// Adjusts the name and default type of `column` so that this format can store it losslessly.
    pub fn adapt_column(&self, column: &mut Column) {
        if self.layout != FileLayout::Avro {
            return;
        }

        let prefix = if column.name.starts_with(|character: char| character.is_ascii_digit()) { "_" } else { "" };
        column.name = format!("{prefix}{}", identifiers::to_hive_table_name(&column.name));

        if matches!(column.source.source_type, SourceType::Timestamp(4..)) {
            column.hive_type = HiveType::String;
        }
    }

    /// Returns the type that Hive declares for a column of `hive_type`. Avro has no integer narrower than INT.
    pub fn get_declared_type(&self, hive_type: HiveType) -> HiveType {
        if self.layout == FileLayout::Avro && matches!(hive_type, HiveType::TinyInt | HiveType::SmallInt) {
            HiveType::Int
        } else {
            hive_type
        }
    }

    /// Returns true if dates are stored as day numbers of the hybrid calendar.
    pub(crate) fn has_hybrid_dates(&self) -> bool {
        self.calendar == Calendar::Hybrid && self.dialect().is_none()
    }

    /// Returns true if timestamps are stored with day numbers of the hybrid calendar.
    pub(crate) fn has_hybrid_timestamps(&self) -> bool {
        self.has_hybrid_dates() || self.calendar == Calendar::Hive4 && self.layout == FileLayout::Parquet
    }

    /// Creates a writer that writes rows with the schema `columns` to `file`.
    pub fn create_writer(
        &self,
        columns: &[Column],
        file: Box<dyn OutputFile>,
        resources: WriterResources,
    ) -> Result<Box<dyn FormatWriter>> {
        let Self { codec, calendar, .. } = *self;
        let writer: Box<dyn FormatWriter> = match &self.layout {
            FileLayout::Text(dialect) => Box::new(TextWriter::new(dialect, columns, codec, file)?),
            FileLayout::Sequence(dialect) => Box::new(SequenceFileWriter::new(dialect, columns, codec, file)?),
            FileLayout::RcFile(_) | FileLayout::RcBinary => {
                Box::new(RcFileWriter::new(self.dialect(), columns, codec, calendar, file, resources)?)
            }
            FileLayout::Avro => Box::new(AvroWriter::new(columns, codec, calendar, file)?),
            FileLayout::Orc => {
                Box::new(OrcWriter::new(columns, codec, calendar, self.bloom_filters.as_ref(), file, resources)?)
            }
            FileLayout::Parquet => Box::new(ParquetWriter::new(columns, codec, calendar, file, resources)?),
        };

        if self.has_hybrid_timestamps() {
            return Ok(Box::new(RebasingWriter { inner: writer, should_rebase_dates: self.has_hybrid_dates() }));
        }
        Ok(writer)
    }
}

impl fmt::Display for FileFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.codec {
            Codec::None => write!(formatter, "{}", self.layout),
            codec => write!(formatter, "{} ({codec})", self.layout),
        }
    }
}
