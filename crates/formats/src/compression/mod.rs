//! Compression codecs: unframed blocks for ORC, Parquet and Avro, and the streams of Hadoop's codec classes.

pub mod codec;
pub mod compress;
pub mod decompress;
pub mod lzop;
