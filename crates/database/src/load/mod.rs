//! Loads rows into a staging table over many sessions, and commits them to the target in one transaction.

mod commit;
mod control_row;
mod create;
mod duplicate_keys;
mod insert;
mod orphans;
mod parameter_buffer;
mod run_history;
mod sql_fragments;
mod staging;
mod tpt_tables;

pub use commit::{CommitCounts, LoadMode};
pub use create::{NewColumn, build_create_table_sql, drop_if_empty};
pub use duplicate_keys::DuplicateKey;
pub use insert::{Inserter, RowError, RowOrigin};
pub use orphans::PreviousCommit;
pub use run_history::RunHistory;
pub use staging::{StagingKind, StagingTable};
pub use tpt_tables::{TptErrorRow, TptLoadNames};
