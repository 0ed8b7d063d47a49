//! The TPT operators that exchange rows with the database.

/// A TPT database operator. The `Debug` names are TPT's operator names, which scripts and messages use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TptOperator {
    /// Reads rows with the FastExport protocol.
    Export,
    /// Loads an empty table with the FastLoad protocol.
    Load,
    /// Inserts rows with the TPump protocol.
    Stream,
}
