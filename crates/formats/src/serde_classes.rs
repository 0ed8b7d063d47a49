//! Maps formats to and from the Java classes and properties that a Hive table declares.

use tdferry_core::{Error, Result};

use crate::{
    compression::codec::Codec,
    dialect::{ReaderConvention, TextDialect},
    file_format::FileFormat,
    layout::{FileLayout, FormatKind},
    properties::HiveProperties,
};

const TEXT_SERDE: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
const BINARY_RC_SERDE: &str = "org.apache.hadoop.hive.serde2.columnar.LazyBinaryColumnarSerDe";

/// The Java classes through which Hive reads and writes a format.
struct HiveClasses {
    input_format: &'static str,
    output_format: &'static str,
    serde: &'static str,
}

impl FormatKind {
    fn get_default_classes(self) -> HiveClasses {
        match self {
            Self::Text => HiveClasses {
                input_format: "org.apache.hadoop.mapred.TextInputFormat",
                output_format: "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
                serde: TEXT_SERDE,
            },
            Self::Sequence => HiveClasses {
                input_format: "org.apache.hadoop.mapred.SequenceFileInputFormat",
                output_format: "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat",
                serde: TEXT_SERDE,
            },
            Self::RcFile => HiveClasses {
                input_format: "org.apache.hadoop.hive.ql.io.RCFileInputFormat",
                output_format: "org.apache.hadoop.hive.ql.io.RCFileOutputFormat",
                serde: "org.apache.hadoop.hive.serde2.columnar.ColumnarSerDe",
            },
            Self::Avro => HiveClasses {
                input_format: "org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat",
                output_format: "org.apache.hadoop.hive.ql.io.avro.AvroContainerOutputFormat",
                serde: "org.apache.hadoop.hive.serde2.avro.AvroSerDe",
            },
            Self::Orc => HiveClasses {
                input_format: "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat",
                output_format: "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat",
                serde: "org.apache.hadoop.hive.ql.io.orc.OrcSerde",
            },
            Self::Parquet => HiveClasses {
                input_format: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
                output_format: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
                serde: "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
            },
        }
    }

    /// Returns the key of the table property that specifies the codec.
    pub(crate) fn get_codec_property_key(self) -> Option<&'static str> {
        match self {
            Self::Orc => Some("orc.compress"),
            Self::Parquet => Some("parquet.compression"),
            Self::Avro => Some("avro.output.codec"),
            Self::Text | Self::Sequence | Self::RcFile => None,
        }
    }
}

impl FileLayout {
    /// Returns the names of the InputFormat, OutputFormat and SerDe classes, in that order.
    pub fn to_hive_classes(&self) -> [&'static str; 3] {
        let classes = self.get_kind().get_default_classes();
        let serde = if *self == Self::RcBinary { BINARY_RC_SERDE } else { classes.serde };

        [classes.input_format, classes.output_format, serde]
    }

    /// Returns the layout of a table that Hive reads with the classes `input_format` and `serde`.
    ///
    /// `properties` are the SerDe's properties, overridden by the table's.
    pub fn from_hive_classes(input_format: &str, serde: &str, properties: &HiveProperties) -> Result<Self> {
        let parse_dialect = |convention| TextDialect::from_serde_properties(properties, convention);
        let kind = FormatKind::ALL.into_iter().find(|kind| {
            let classes = kind.get_default_classes();
            classes.input_format == input_format && classes.serde == serde
        });
        let is_binary_rcfile =
            input_format == FormatKind::RcFile.get_default_classes().input_format && serde == BINARY_RC_SERDE;

        match kind {
            Some(FormatKind::Text) => Ok(Self::Text(parse_dialect(ReaderConvention::HiveLines)?)),
            Some(FormatKind::Sequence) => Ok(Self::Sequence(parse_dialect(ReaderConvention::HiveRecords)?)),
            Some(FormatKind::RcFile) => Ok(Self::RcFile(parse_dialect(ReaderConvention::HiveRecords)?)),
            Some(FormatKind::Avro) => Ok(Self::Avro),
            Some(FormatKind::Orc) => Ok(Self::Orc),
            Some(FormatKind::Parquet) => Ok(Self::Parquet),
            None if is_binary_rcfile => Ok(Self::RcBinary),
            None => Err(Error::new_failed(format!("SerDe {serde} with input format {input_format} is not supported"))),
        }
    }
}

impl FileFormat {
    /// Returns the key and value of the table property that makes later writers use the same codec.
    ///
    /// Returns `None` if a new table needs no such property, as for the format's default codec.
    pub fn build_codec_property(&self) -> Option<(String, String)> {
        let kind = self.layout.get_kind();
        let codec_name = match (kind, self.codec) {
            (FormatKind::Orc, Codec::Zlib)
            | (FormatKind::Parquet, Codec::Snappy | Codec::Lz4)
            | (FormatKind::Avro, _) => return None,
            (FormatKind::Parquet, Codec::None) => "UNCOMPRESSED".into(),
            (_, codec) => codec.to_string().to_uppercase(),
        };

        Some((kind.get_codec_property_key()?.into(), codec_name))
    }
}
