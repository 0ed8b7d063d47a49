//! Normalizes numbers, dates and times in regional or user-defined formats to the SQL format of the strict parsers.

mod datetime;
mod interpretation;
mod number;
mod pattern;
mod reformat;
mod zone;

pub use datetime::{normalize_datetime, normalize_time};
pub use interpretation::{Interpretations, infer_convention};
pub use number::{DecimalMark, normalize_number};
pub use pattern::DateTimePattern;
pub use reformat::{DateTimeFormats, DateTimePatterns, Reformatter, TemporalKind};
pub use zone::ZoneId;
