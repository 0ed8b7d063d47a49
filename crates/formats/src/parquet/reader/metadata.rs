//! Interprets a file's schema with the types, zones and calendars that Hive, Spark and Sqoop record in the footer.

use arrow_schema::{DataType, Fields, TimeUnit};
use parquet::{
    arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
    basic::Type as PhysicalType,
    file::metadata::ParquetMetaData,
};
use serde_json::Value;
use tdferry_core::{HiveType, InputFile, Result, text_format::ZoneId};

use super::{catch_panic::catch_library_panic, footer::read_footer};
use crate::{
    avro::schema::is_sqoop_temporal_field,
    decode::{
        FileField, ProjectedField, ReadOptions,
        error::{parse_writer_zone, wrap_corruption_error},
        normalize::convert_arrow_type,
        timestamp_decoder::TimestampDecoder,
    },
    parquet::{
        LEGACY_ZONE_KEY, PROLEPTIC_DATE_KEY, SPARK_LEGACY_DATE_KEY, SPARK_LEGACY_INT96_KEY, SPARK_VERSION_KEY,
        TIME_ZONE_KEY,
    },
};

const AVRO_SCHEMA_KEY: &str = "parquet.avro.schema";
const SPARK_SCHEMA_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";

/// How the values of a field are converted after the library has decoded them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FieldStorage {
    /// An INT96 timestamp.
    Int96,
    /// One of Sqoop's dates or timestamps, which are milliseconds in a plain INT64.
    SqoopMillis,
    /// Any field that its Arrow type describes fully.
    Standard,
}

/// How one projected field is read.
pub struct ColumnPlan {
    pub field_index: usize,
    pub storage: FieldStorage,
    pub timestamp_decoder: TimestampDecoder,
    /// Whether the field stores instants and the file declares no zone.
    pub is_zone_assumed: bool,
}

/// The footer of a file and the Arrow schema that the library derives from it.
pub struct AnnotatedMetadata {
    arrow_metadata: ArrowReaderMetadata,
    /// The Avro schema that Sqoop embeds, or `Value::Null`.
    avro_schema: Value,
}

impl AnnotatedMetadata {
    pub fn read_from(file: &dyn InputFile) -> Result<Self> {
        let footer = read_footer(file)?;
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let arrow_metadata = catch_library_panic(|| ArrowReaderMetadata::try_new(footer.into(), options))?
            .map_err(wrap_corruption_error)?;

        let mut metadata = Self { arrow_metadata, avro_schema: Value::Null };
        metadata.avro_schema = metadata.parse_json_property(AVRO_SCHEMA_KEY);
        Ok(metadata)
    }

    pub fn get_footer(&self) -> &ParquetMetaData {
        self.arrow_metadata.metadata()
    }

    /// Returns the Arrow type of each field, with INT96 in nanoseconds.
    pub fn arrow_fields(&self) -> &Fields {
        self.arrow_metadata.schema().fields()
    }

    /// Returns the Arrow type of each field, with INT96 in microseconds.
    pub fn build_microsecond_fields(&self) -> Fields {
        let fields = self.arrow_fields().iter().enumerate().map(|(field_index, field)| {
            let mut field = field.as_ref().clone();
            if self.get_storage(field_index) == FieldStorage::Int96 {
                field.set_data_type(DataType::Timestamp(TimeUnit::Microsecond, None));
            }
            field
        });
        fields.collect()
    }

    /// Returns the name and Hive type of each top-level field.
    pub fn list_fields(&self) -> Vec<FileField> {
        let spark_schema = self.parse_json_property(SPARK_SCHEMA_KEY);

        let fields = self.arrow_fields().iter().enumerate().map(|(field_index, field)| {
            // Spark stores its intervals as plain counts of months or microseconds.
            let spark_type = spark_schema["fields"][field_index]["type"].as_str().unwrap_or_default();
            let hive_type = match self.get_storage(field_index) {
                FieldStorage::SqoopMillis => Some(HiveType::Timestamp),
                _ if spark_type.starts_with("interval") => None,
                _ => convert_arrow_type(field.data_type()),
            };
            FileField { name: field.name().clone(), hive_type }
        });
        fields.collect()
    }

    /// Determines the storage, zone and calendar of the field `projected`.
    pub fn plan_column(&self, projected: &ProjectedField, options: &ReadOptions) -> Result<ColumnPlan> {
        let storage = self.get_storage(projected.field_index);
        let data_type = self.arrow_fields()[projected.field_index].data_type();
        let is_hybrid = self.is_hybrid(storage, data_type, options);

        let is_stored_in_utc = storage == FieldStorage::Int96 && self.is_from_parquet_mr()
            || storage == FieldStorage::SqoopMillis
            || matches!(data_type, DataType::Timestamp(_, Some(_)));
        let needs_zone = is_stored_in_utc && !projected.should_keep_utc;
        let writer_zone = parse_writer_zone(self.get_property(TIME_ZONE_KEY).filter(|_| needs_zone))?;

        let timestamp_decoder = TimestampDecoder {
            zone: if needs_zone { writer_zone.unwrap_or(options.zone) } else { ZoneId::UTC },
            has_legacy_zone_rules: (self.get_property(LEGACY_ZONE_KEY))
                .map_or(writer_zone.is_none() && is_hybrid, |value| value == "true"),
            is_hybrid,
        };
        let is_zone_assumed = needs_zone && writer_zone.is_none();
        Ok(ColumnPlan { field_index: projected.field_index, storage, timestamp_decoder, is_zone_assumed })
    }

    /// Returns true if a field is in the hybrid calendar, according to Hive's or Spark's footer keys, or `options`.
    fn is_hybrid(&self, storage: FieldStorage, data_type: &DataType, options: &ReadOptions) -> bool {
        let is_date = *data_type == DataType::Date32;
        if is_date && let Some(is_proleptic) = self.get_property(PROLEPTIC_DATE_KEY) {
            return is_proleptic != "true";
        }

        if let Some(spark_version) = self.get_property(SPARK_VERSION_KEY) {
            if storage == FieldStorage::Int96 {
                return spark_version < "3.1" || self.get_property(SPARK_LEGACY_INT96_KEY).is_some();
            }

            // Spark never rebases a timestamp without a zone.
            let is_legacy = spark_version < "3.0" || self.get_property(SPARK_LEGACY_DATE_KEY).is_some();
            return is_legacy && !matches!(data_type, DataType::Timestamp(_, None));
        }

        options.is_hybrid_or(self.is_from_parquet_mr() && (is_date || storage != FieldStorage::Standard))
    }

    fn get_storage(&self, field_index: usize) -> FieldStorage {
        let root_field = self.arrow_metadata.parquet_schema().root_schema().get_fields().get(field_index);
        if root_field.is_some_and(|field| field.is_primitive() && field.get_physical_type() == PhysicalType::INT96) {
            return FieldStorage::Int96;
        }

        let is_int64 = *self.arrow_fields()[field_index].data_type() == DataType::Int64;
        if is_int64 && is_sqoop_temporal_field(&self.avro_schema["fields"][field_index]) {
            return FieldStorage::SqoopMillis;
        }
        FieldStorage::Standard
    }

    fn is_from_parquet_mr(&self) -> bool {
        self.get_footer().file_metadata().created_by().is_some_and(|writer_name| writer_name.starts_with("parquet-mr"))
    }

    /// Returns the value of `key` in the footer's key-value metadata, or an empty string if `key` has no value.
    fn get_property(&self, key: &str) -> Option<&str> {
        let entry = self.get_footer().file_metadata().key_value_metadata()?.iter().find(|entry| entry.key == key)?;
        Some(entry.value.as_deref().unwrap_or_default())
    }

    /// Parses the property `key` as JSON. Returns `Value::Null` if the property is absent or is not JSON.
    fn parse_json_property(&self, key: &str) -> Value {
        self.get_property(key).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }
}
