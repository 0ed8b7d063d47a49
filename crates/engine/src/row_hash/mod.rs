//! 128-bit hashes of rows and keys, which merges, incremental imports and validation use to compare rows.

pub mod boundary;
mod hash;
pub mod merge_keys;
