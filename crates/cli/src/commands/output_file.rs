//! The auxiliary local output files of a job: the report, the metrics and the DDL.

use std::{
    cell::Cell,
    fs::{self, File},
    io,
    path::Path,
};

use tdferry_core::{Context, Error, Result};
use tdferry_storage::Location;

/// An optional local output path, which may also be a pipe, a device or a symbolic link.
pub struct OutputFile<'a> {
    /// `None` if the flag was not given, or if the path has been rejected.
    path: Cell<Option<&'a Path>>,
}

impl<'a> OutputFile<'a> {
    /// Checks that `path`, the value of `flag_name`, is writable, so that a job does not fail after its commit.
    pub fn prepare_path(flag_name: &str, path: Option<&'a Path>) -> Result<Self> {
        if let Some(path) = path
            && let Err(error) = check_writable(path)
        {
            return Err(Error::new_usage(format!("cannot write {}: {error}", path.display()))
                .with_hint(format!("Set {flag_name} to a path in an existing directory."))
                .with_source(error));
        }

        Ok(Self { path: Cell::new(path) })
    }

    /// Fails if Hive would read `self.path` as a data file of `target`. After a failure, the file is never written.
    pub fn check_outside_target(&self, target: &Location) -> Result<()> {
        let Some(path) = self.path.get() else {
            return Ok(());
        };

        let is_hidden = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['_', '.']));
        let directory = std::path::absolute(path)?.parent().and_then(|parent| parent.canonicalize().ok());
        let is_inside_target =
            target.cluster.is_none() && directory.is_some_and(|directory| directory.starts_with(&target.path));
        if is_hidden || !is_inside_target {
            return Ok(());
        }

        self.path.set(None);
        Err(Error::new_usage(format!("{} is in the target directory, so Hive would read it as data", path.display()))
            .with_hint("Choose a path outside the target, or start the file name with an underscore."))
    }

    /// Writes the text that `build_content` returns, if `self.path` is set.
    ///
    /// A regular file is replaced atomically if its directory is writable, so that no reader sees a partial file.
    pub fn write_with(&self, build_content: impl FnOnce() -> String) -> Result<()> {
        let Some(path) = self.path.get() else {
            return Ok(());
        };
        let content = build_content();

        let is_replaceable = path.symlink_metadata().ok().is_none_or(|metadata| metadata.is_file());
        if is_replaceable && replace_atomically(path, &content).is_ok() {
            return Ok(());
        }
        fs::write(path, content).context(|| format!("cannot write {}", path.display()))
    }
}

fn check_writable(path: &Path) -> io::Result<()> {
    let Ok(metadata) = path.metadata() else {
        File::create_new(path)?;
        return fs::remove_file(path);
    };

    // A pipe is not opened, because closing it would signal EOF to its reader.
    if metadata.is_file() || metadata.is_dir() {
        File::options().append(true).open(path)?;
    }
    Ok(())
}

/// Writes `content` to a hidden temporary file next to `path`, and renames that file to `path`.
fn replace_atomically(path: &Path, content: &str) -> io::Result<()> {
    let file_name = path.file_name().unwrap_or_default().display();
    let temporary_path = path.with_file_name(format!(".tdferry-{}-{file_name}", std::process::id()));

    let result = write_and_rename(&temporary_path, path, content);
    if result.is_err() {
        // The temporary file may never have been created.
        let _ = fs::remove_file(&temporary_path);
    }
    result
}

fn write_and_rename(temporary_path: &Path, path: &Path, content: &str) -> io::Result<()> {
    fs::write(temporary_path, content)?;
    fs::rename(temporary_path, path)
}
