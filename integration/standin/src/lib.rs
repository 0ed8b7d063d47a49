//! An ODBC driver and a `tbuild` that imitate Teradata's documented behaviour, with SQLite as the storage engine.
//!
//! The stand-in serves tests, demonstrations and benchmarks. It shares no code with the product, so that the two cannot
//! share a defect. docs/testing.md describes its use.
//!
//! A request enters through `odbc` or `tbuild`. `session` calls `sql` to translate it to SQLite's dialect, executes the
//! translation, and returns a `cursor` over the result. A plain scan of an `arrow` table bypasses SQLite.

mod arrow;
mod catalog;
mod cell;
mod context;
mod counting_table;
mod cursor;
mod dictionary;
mod error;
mod faults;
mod functions;
mod odbc;
mod request_log;
mod row_hash;
mod session;
mod session_registry;
mod sql;
pub mod tbuild;
mod text_format;
mod types;
mod value;
