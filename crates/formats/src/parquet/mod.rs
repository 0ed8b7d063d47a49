//! Apache Parquet, on top of the `parquet` crate.

pub mod reader;
pub mod schema;
pub mod writer;

use std::io;

use parquet::errors::ParquetError;
use tdferry_core::{Error, ErrorKind};

/// The first and the last bytes of a file.
pub const MAGIC: &[u8] = b"PAR1";

/// The footer keys for the time zone and calendar with which Hive converted dates and timestamps.
const TIME_ZONE_KEY: &str = "writer.time.zone";
const LEGACY_ZONE_KEY: &str = "writer.zone.conversion.legacy";
const PROLEPTIC_DATE_KEY: &str = "writer.date.proleptic";

/// The footer keys that mark hybrid dates and INT96 timestamps. Spark ignores them without `SPARK_VERSION_KEY`.
const SPARK_VERSION_KEY: &str = "org.apache.spark.version";
const SPARK_LEGACY_DATE_KEY: &str = "org.apache.spark.legacyDateTime";
const SPARK_LEGACY_INT96_KEY: &str = "org.apache.spark.legacyINT96";

/// Converts an `error` of the `parquet` crate. The `ErrorKind` of an I/O error, such as `StorageFull`, is preserved.
pub fn convert_parquet_error(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => match cause.downcast::<io::Error>() {
            Ok(io_error) => (*io_error).into(),
            Err(cause) => Error::new_failed(cause.to_string()),
        },
        other => Error::from_source(ErrorKind::Failed, other),
    }
}
