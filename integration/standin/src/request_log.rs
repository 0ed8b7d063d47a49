//! The log of logons, requests and TPT scripts that tests read. `TDFERRY_STANDIN_LOG` specifies the file.

use std::{env, fs::File, io::Write};

/// Appends `entry` to the log as one line, if logging is enabled.
pub fn append_line(entry: &str) {
    if let Some(path) = env::var_os("TDFERRY_STANDIN_LOG")
        && let Ok(mut file) = File::options().create(true).append(true).open(path)
    {
        // A write error needs no handling: a test that depends on the line fails without it.
        let _ = file.write_all(format!("{}\n", entry.replace('\n', " ")).as_bytes());
    }
}

/// Logs that `request` was prepared, if `TDFERRY_STANDIN_LOG_PREPARED` is set.
///
/// Tests check this because Teradata's driver uses FastExport only for a prepared SELECT.
pub fn log_preparation(request: &str) {
    if env::var_os("TDFERRY_STANDIN_LOG_PREPARED").is_some() {
        append_line(&format!("prepared {request}"));
    }
}
