//! Checks Hadoop's configuration, Kerberos, the file system and the metastore.

use std::{io, path::Path};

use tdferry_core::{Context, Error, Result};
use tdferry_hadoop::{HadoopEnvironment, metastore::DEFAULT_DATABASE};
use tdferry_storage::{FileSystem, create_missing_directories};

use super::check::CheckReporter;

const TEST_FILE_CONTENT: &[u8] = b"tdferry";
/// The read length. It exceeds the test file's size, so that extra bytes are detected.
const MAX_READ_BYTES: u64 = 99;

/// Runs the checks of this module. A test file is written under `directory`.
pub(super) fn check_hadoop(environment: &HadoopEnvironment, directory: &str, reporter: &mut CheckReporter<'_>) {
    match environment.has_hadoop_config() {
        Ok(true) => check_kerberos(environment, reporter),
        Ok(false) => reporter.report_skip("Hadoop", "this machine has no site files, so paths are local"),
        Err(error) => reporter.report_failure("Hadoop", error, "Check HADOOP_CONF_DIR."),
    }

    let write_result = probe_file_system(environment, directory);
    reporter.report_detail("Writing files", write_result, "Set --target-dir to a writable directory.");

    match probe_metastore(environment) {
        Ok(Some(location)) => reporter.report_pass("Metastore", format!("the default database is in {location}")),
        Ok(None) => reporter.report_skip("Metastore", "neither a site file nor --metastore specifies a metastore"),
        Err(error) => reporter.report_failure("Metastore", error, "Check hive.metastore.uris."),
    }
}

fn check_kerberos(environment: &HadoopEnvironment, reporter: &mut CheckReporter<'_>) {
    if !environment.is_kerberos_enabled().unwrap_or_default() {
        return reporter.report_skip("Kerberos", "the cluster does not use Kerberos");
    }

    let result = environment.resolve_user_name().map(|user_name| format!("logged in as {user_name}"));
    reporter.report_detail("Kerberos", result, "Run kinit, or specify --kerberos-keytab.");
}

/// Returns the location of the default database, or `None` if no metastore is configured.
fn probe_metastore(environment: &HadoopEnvironment) -> Result<Option<String>> {
    let Some(metastore) = environment.get_metastore()? else {
        return Ok(None);
    };

    Ok(Some(metastore.get_database_location(DEFAULT_DATABASE)?.unwrap_or_default()))
}

/// Writes, renames, reads and locks a file under `directory`, cleans up, and returns the resolved directory.
fn probe_file_system(environment: &HadoopEnvironment, directory: &str) -> Result<String> {
    let location = environment.resolve_location(directory)?;
    let file_system = environment.file_system(&location)?;
    let test_directory = location.path.join(format!("_tdferry-doctor-{:08x}", fastrand::u32(..)));
    let created_directories = create_missing_directories(&*file_system, &test_directory).context(|| &location)?;

    // Failures are returned only after the cleanup.
    let first_path = test_directory.join("a");
    let read_result = round_trip_file(&*file_system, &first_path, &test_directory.join("b"));
    let lock_result = probe_lock(&*file_system, &first_path);

    // The last of the created directories is `test_directory`.
    file_system.delete_recursively(&test_directory)?;
    for parent in created_directories.iter().rev().skip(1) {
        file_system.delete_empty_directory(parent)?;
    }

    lock_result?;
    if read_result? != TEST_FILE_CONTENT {
        return Err(Error::new_failed(format!("the test file in {location} was read back with different content")));
    }
    Ok(location.to_string())
}

/// Writes the test file at `first_path`, renames it to `second_path`, and returns the content of `second_path`.
fn round_trip_file(file_system: &dyn FileSystem, first_path: &Path, second_path: &Path) -> io::Result<Vec<u8>> {
    file_system.write_file(first_path, TEST_FILE_CONTENT)?;
    file_system.rename(first_path, second_path)?;
    file_system.read_range(second_path, 0..MAX_READ_BYTES)
}

/// Acquires the lock at `path`, and releases it.
fn probe_lock(file_system: &dyn FileSystem, path: &Path) -> io::Result<()> {
    file_system.try_lock(path)?;
    Ok(())
}
