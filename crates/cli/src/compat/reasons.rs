//! The reason strings for ignored flags, shared by several rule tables. They appear in the log and the documentation.

/// The reason for ignoring settings of the JVM, of generated classes and of MapReduce.
pub const NO_JAVA: &str = "tdferry uses neither Java nor MapReduce.";

/// The reason for ignoring fetch sizes, batch sizes and direct modes.
pub const AUTOMATIC_BATCHING: &str = "tdferry chooses the transfer method and sizes each batch in bytes.";

/// The reason for ignoring the names and options of staging tables and error tables.
pub const AUTOMATIC_STAGING: &str = "An import does not use a staging table. An export manages its own staging table, \
                                     and reports rejected rows by file and line.";

/// The reason for ignoring the choice between Teradata's X views and its unrestricted dictionary views.
pub const AUTOMATIC_DICTIONARY_VIEWS: &str =
    "tdferry reads the data dictionary through the views that the user may access.";

/// The reason for ignoring read locks in an export.
pub const EXPORT_READS_NO_TABLE: &str = "An export reads no database table.";
