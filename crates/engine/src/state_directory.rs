//! The default location of saved jobs and of exports' commit markers.

use tdferry_core::{Error, Result};

/// The state directory, relative to a home directory.
pub(crate) const STATE_DIRECTORY: &str = ".tdferry";

/// Returns the URI of the state directory in the user's home directory on this machine.
pub(crate) fn get_local_state_directory() -> Result<String> {
    let Some(home_directory) = std::env::home_dir() else {
        return Err(Error::new_usage("this user has no home directory in which to store job state")
            .with_hint("Specify --state-dir."));
    };

    Ok(format!("file://{}", home_directory.join(STATE_DIRECTORY).display()))
}
