//! Writes record batches to staged data files, with one set of files for each partition.

mod gather;
mod rolling_writer;
mod router;
mod spill;
mod staged_files;

pub use gather::write_spilled_partitions;
pub use rolling_writer::RollingFileWriter;
pub use router::{PartitionRouter, SpilledPartition};
pub use spill::SpillFile;
pub use staged_files::{StagedFile, StagedFileFactory, WriterLimits, WrittenFiles};
