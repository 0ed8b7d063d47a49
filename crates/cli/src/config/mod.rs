//! Configuration files: TOML documents whose keys are flags, the site defaults, and password files.

pub mod defaults;
pub mod document;
pub mod password_file;
pub mod text_file;
pub mod variables;
