//! Handles bad rows. A job stores up to `--max-errors` bad rows with their reasons, and fails at the next bad row.

pub(crate) mod csv;
pub(crate) mod json_lines;
mod limit;

pub(crate) use limit::RejectLimit;
