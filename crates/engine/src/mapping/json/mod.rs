//! Converts JSON records to rows, for `export --input-format` and for the listener.

mod binding;
mod message;
mod options;
mod record_parser;
mod record_template;
mod shredder;

pub(crate) use binding::JsonBinding;
pub use message::JsonMessage;
pub use options::{JsonMapping, JsonOptions};
pub(crate) use shredder::JsonShredder;
