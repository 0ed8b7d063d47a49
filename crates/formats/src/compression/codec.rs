//! The codecs and their names.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use tdferry_core::{Error, Result};

/// A compression codec.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    /// No compression.
    None,
    /// Deflate in the gzip container.
    Gzip,
    /// Deflate in the zlib container, which is Hadoop's `DefaultCodec`.
    Zlib,
    /// bzip2.
    Bzip2,
    /// Snappy.
    Snappy,
    /// LZ4.
    Lz4,
    /// Zstandard.
    Zstd,
    /// LZO in the lzop container, for text files only.
    Lzop,
}

struct CodecNames {
    flag_value: &'static str,
    hadoop_class: &'static str,
    extension: &'static str,
}

impl Codec {
    /// Every codec.
    pub const ALL: [Self; 8] =
        [Self::None, Self::Gzip, Self::Zlib, Self::Bzip2, Self::Snappy, Self::Lz4, Self::Zstd, Self::Lzop];

    /// Returns the codec that the extension of `file_name` indicates.
    pub fn from_file_name(file_name: &str) -> Self {
        Self::ALL.into_iter().rfind(|codec| file_name.ends_with(codec.get_extension())).unwrap_or(Self::None)
    }

    /// Returns the qualified name of Hadoop's codec class.
    pub(crate) fn to_hadoop_class(self) -> String {
        format!("org.apache.hadoop.io.compress.{}", self.get_names().hadoop_class)
    }

    /// Returns the file name extension by which Hadoop recognizes the codec.
    pub(crate) fn get_extension(self) -> &'static str {
        self.get_names().extension
    }

    fn get_names(self) -> CodecNames {
        match self {
            Self::None => CodecNames { flag_value: "none", hadoop_class: "", extension: "" },
            Self::Gzip => CodecNames { flag_value: "gzip", hadoop_class: "GzipCodec", extension: ".gz" },
            Self::Zlib => CodecNames { flag_value: "zlib", hadoop_class: "DefaultCodec", extension: ".deflate" },
            Self::Bzip2 => CodecNames { flag_value: "bzip2", hadoop_class: "BZip2Codec", extension: ".bz2" },
            Self::Snappy => CodecNames { flag_value: "snappy", hadoop_class: "SnappyCodec", extension: ".snappy" },
            Self::Lz4 => CodecNames { flag_value: "lz4", hadoop_class: "Lz4Codec", extension: ".lz4" },
            Self::Zstd => CodecNames { flag_value: "zstd", hadoop_class: "ZStandardCodec", extension: ".zst" },
            Self::Lzop => CodecNames { flag_value: "lzop", hadoop_class: "LzopCodec", extension: ".lzo" },
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.get_names().flag_value)
    }
}

impl FromStr for Codec {
    type Err = Error;

    /// Parses a short name or the name of Hadoop's codec class.
    fn from_str(text: &str) -> Result<Self> {
        let name = text.rsplit('.').next().unwrap_or(text).to_ascii_lowercase();

        match name.strip_suffix("codec").unwrap_or(&name) {
            "none" | "uncompressed" => Ok(Self::None),
            "gzip" | "gz" => Ok(Self::Gzip),
            "zlib" | "deflate" | "default" => Ok(Self::Zlib),
            "bzip2" | "bz2" => Ok(Self::Bzip2),
            "snappy" => Ok(Self::Snappy),
            "lz4" => Ok(Self::Lz4),
            "zstd" | "zstandard" => Ok(Self::Zstd),
            "lzop" => Ok(Self::Lzop),
            _ => Err(Error::new_usage(format!("{text} is not a supported output codec"))
                .with_hint("Use none, gzip, zlib (deflate), bzip2, snappy, lz4, zstd or lzop.")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn class_name_and_short_name_parse_to_the_same_codec() {
        for codec in &Codec::ALL[1..] {
            assert_eq!(codec.to_hadoop_class().parse::<Codec>().unwrap(), *codec);
            assert_eq!(codec.to_string().parse::<Codec>().unwrap(), *codec);
        }
        assert!("lzo".parse::<Codec>().is_err());
    }
}
