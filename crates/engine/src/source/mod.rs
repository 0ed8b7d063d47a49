//! The sources of an import's rows: ODBC sessions, TPT's Export operator, and files that TPT wrote.

mod odbc;
mod row_source;
mod tpt_export;
mod tpt_files;
mod tpt_records;

pub(crate) use odbc::OdbcSource;
pub(crate) use row_source::{BatchSink, ReadLimits, ReadOutcome, ReadTimes, RowSource, SinkFactory};
pub(crate) use tpt_export::{TptExportSource, plan_tpt_export};
pub(crate) use tpt_files::TptFileSource;
pub use tpt_files::TptFiles;
pub use tpt_records::TptReadPlan;
