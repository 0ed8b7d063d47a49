//! Converts Teradata's binary records to and from Arrow.
//!
//! A record consists of its length, a null indicator bit for each field, its fields and an end mark. Numbers are
//! little-endian, nothing is aligned, and a NULL still occupies its field.

mod decode;
mod encode;
mod field_reader;
mod field_values;
mod layout;
mod number;
mod period;
mod primitives;
mod record_splitter;
mod wire_type;

pub use decode::RecordDecoder;
pub use encode::RecordEncoder;
pub use layout::{RecordFraming, RecordLayout};
pub(crate) use record_splitter::{MAX_RECORD_BYTES, RecordBounds, sample_records};
pub use record_splitter::{RecordBlock, RecordSplitter};
pub use wire_type::{LobKind, PeriodElement, TimeFormat, WireType};
