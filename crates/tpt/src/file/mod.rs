//! Files that FastExport or TPT wrote. They have no header, so their layout is derived from the table's DDL.

mod column_type;
mod ddl;
mod layout_detection;
mod tokens;

pub use ddl::TableDefinition;
pub use layout_detection::{LAYOUT_DETECTION_BYTES, LayoutHints};
