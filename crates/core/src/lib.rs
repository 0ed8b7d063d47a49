//! The types that all other crates share: column types, their Hive mapping, value conversion and errors.

mod bad_value;
mod cancellation;
mod column;
mod conversion_error;
pub mod convert;
pub mod decimal;
mod error;
mod file;
mod hive_type;
pub mod identifiers;
pub mod prometheus;
pub mod render;
pub mod retry;
mod settings_file;
mod source_type;
pub mod sql_lexer;
pub mod temporal;
pub mod text_format;
pub mod threads;
pub mod utf8;

pub use bad_value::{BadValue, BadValueKind};
pub use cancellation::{CancellationToken, Interruptible};
pub use column::{Column, SourceColumn, build_arrow_schema};
pub use error::{Context, Error, ErrorContext, ErrorKind, Result};
pub use file::{InputFile, OutputFile};
pub use hive_type::HiveType;
pub use settings_file::read_settings_file;
pub use source_type::SourceType;
