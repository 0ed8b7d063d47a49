//! The data files of a table, and the metadata that is available before they are opened.

mod data_file;
mod filter;
mod table_scan;

pub use data_file::{DataFile, FileSchema};
pub use filter::PartitionFilter;
pub use table_scan::TableScan;
