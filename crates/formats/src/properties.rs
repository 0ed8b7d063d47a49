//! The key-value properties that the metastore stores for a table.

use std::collections::BTreeMap;

/// The properties of a Hive table or of a SerDe.
pub type HiveProperties = BTreeMap<String, String>;
