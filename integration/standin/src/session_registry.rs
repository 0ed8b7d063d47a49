//! The live sessions of all processes. A registered session holds the lock on a file that contains its query band.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

/// One session's access to the registry. Dropping it unregisters the session.
pub struct SessionRegistry {
    directory: PathBuf,
    registration: Option<Registration>,
}

struct Registration {
    path: PathBuf,
    /// Holds the lock, which the operating system also releases if the process terminates.
    _locked_file: File,
}

impl SessionRegistry {
    /// Opens the registry of the system in `system_directory` without registering the session.
    pub fn new(system_directory: &Path) -> Self {
        Self { directory: system_directory.join("sessions"), registration: None }
    }

    /// Registers this session with `query_band`, replacing any previous registration.
    pub fn register_session(&mut self, query_band: &str) -> io::Result<()> {
        static REGISTRATION_COUNT: AtomicU64 = AtomicU64::new(0);

        self.unregister_session();
        fs::create_dir_all(&self.directory)?;

        let sequence_number = REGISTRATION_COUNT.fetch_add(1, Ordering::SeqCst);
        let path = self.directory.join(format!("{}-{sequence_number}", std::process::id()));
        let mut file = File::create(&path)?;
        file.lock()?;
        file.write_all(query_band.as_bytes())?;

        self.registration = Some(Registration { path, _locked_file: file });
        Ok(())
    }

    /// Returns the query band of each live session.
    pub fn list_query_bands(&self) -> io::Result<Vec<String>> {
        let Ok(entries) = fs::read_dir(&self.directory) else { return Ok(Vec::new()) };

        entries
            .flatten()
            .filter_map(|entry| File::open(entry.path()).ok())
            .filter(|file| file.try_lock_shared().is_err())
            .map(io::read_to_string)
            .collect()
    }

    fn unregister_session(&mut self) {
        if let Some(registration) = self.registration.take() {
            // A file that cannot be removed is no longer locked, so it is not listed.
            let _ = fs::remove_file(&registration.path);
        }
    }
}

impl Drop for SessionRegistry {
    fn drop(&mut self) {
        self.unregister_session();
    }
}
