//! Read-only tables served from memory-mapped Arrow files, so that benchmarks measure the client and not SQLite.

mod filter;
mod mapped_file;
mod scan;
mod table;

pub use filter::VectorExpression;
pub use scan::{ArrowScan, ScanPlan};
pub use table::ArrowTableCache;
