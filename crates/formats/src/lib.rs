//! Readers and writers for the file formats that Hive reads.
//!
//! Each format has a directory with its reader and its writer: `text`, `sequence`, `rcfile`, `avro`, `orc` and
//! `parquet`. The writers share `encode`, and the readers share `decode`. [`FileFormat`] selects a writer, and the
//! [`read`] module selects a reader.

mod append_check;
mod avro;
mod calendar;
mod compression;
mod decode;
mod dialect;
mod encode;
mod file_format;
mod layout;
mod options;
mod orc;
mod parquet;
mod primitives;
mod properties;
mod rcfile;
pub mod read;
mod sequence;
mod serde_classes;
#[cfg(test)]
mod test_table;
mod text;
mod value_check;

pub use append_check::APPEND_CHECK_BYTES;
pub use avro::schema::parse_avro_columns;
pub use calendar::Calendar;
pub use compression::{codec::Codec, decompress::open_decompressed_stream};
pub use dialect::{Enclosure, ReaderConvention, TextDialect, TextFlags};
pub use encode::{FormatWriter, WriteMetrics, WriterResources};
pub use file_format::FileFormat;
pub use layout::{FileLayout, FormatKind};
pub use options::FormatOptions;
pub use properties::HiveProperties;
pub use sequence::writer::write_text_pairs;
