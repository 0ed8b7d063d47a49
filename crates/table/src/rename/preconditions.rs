//! The checks that determine, before any row is read, whether a write may load its target.

use std::{fmt, mem::discriminant};

use tdferry_core::{Context, Error, ErrorKind, Result};
use tdferry_formats::{APPEND_CHECK_BYTES, FileFormat};
use tdferry_storage::{
    FileMetadata, Location,
    versioned_json::{self, CorruptFileError},
};

use super::{journal::Journal, locked_target::LockedTarget, workspace::UNACKNOWLEDGED_PREFIX};
use crate::{
    commit_record::CommitRecord,
    format::WriteRequest,
    manifest::Manifest,
    run_id::RunId,
    write_spec::{WriteMode, WriteSpec},
};

/// The source of the error for an append that could be either a retry of the run `run_id` or a new load.
#[derive(Debug)]
pub(crate) struct UnacknowledgedAppendError {
    pub run_id: RunId,
    row_count: u64,
    target: Location,
}

impl fmt::Display for UnacknowledgedAppendError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { run_id, row_count, target } = self;

        write!(formatter, "run {run_id} committed {row_count} rows to {target} but exited before reporting success")
    }
}

impl std::error::Error for UnacknowledgedAppendError {}

impl LockedTarget<'_> {
    /// Reads the target's manifest. If `mode` is `Overwrite`, a corrupt manifest is ignored so that it can be replaced.
    pub fn read_manifest(&self, mode: WriteMode) -> Result<Option<Manifest>> {
        match Manifest::read_from(self.file_system(), &self.location.get_load_directory().path) {
            Err(error) if mode == WriteMode::Overwrite && error.find_source::<CorruptFileError>().is_some() => Ok(None),
            result => result,
        }
    }

    /// Returns the earlier commit that `request` retries, if any. Fails if it is ambiguous whether `request` is a
    /// retry.
    pub fn find_earlier_commit(
        &self,
        request: &WriteRequest<'_>,
        manifest: Option<&Manifest>,
    ) -> Result<Option<CommitRecord>> {
        if let Some(run_id) = request.explicit_run_id
            && let Some(commit) = manifest.and_then(|manifest| manifest.find_commit(run_id))
        {
            return Ok(Some(commit.clone()));
        }

        let Some(commit) = self.find_unacknowledged_commit(manifest, request.job_identity)? else {
            return Ok(None);
        };

        if request.explicit_run_id.is_none() {
            match request.mode {
                WriteMode::Create => return Ok(Some(commit)),
                WriteMode::Append if !request.is_idempotent => return Err(self.build_ambiguous_append_error(commit)),
                // Repeating the write is correct both for a retry and for a new load.
                WriteMode::Append | WriteMode::Overwrite | WriteMode::OverwritePartitions => {}
            }
        }

        self.workspace.acknowledge_commit(&commit.run_id)?;
        Ok(None)
    }

    fn build_ambiguous_append_error(&self, commit: CommitRecord) -> Error {
        let hint = format!(
            "If this command is a retry of that run, add --run-id {} and nothing more is loaded. \
             If it is a new load, specify a different --run-id.",
            commit.run_id
        );
        let source = UnacknowledgedAppendError {
            run_id: commit.run_id,
            row_count: commit.row_count,
            target: self.location.get_load_directory().clone(),
        };

        Error::from_source(ErrorKind::Failed, source).with_hint(hint)
    }

    /// Returns the unacknowledged commit of the job `job_identity`.
    ///
    /// Deletes the finished journals of loads whose rows are no longer in the target.
    fn find_unacknowledged_commit(
        &self,
        manifest: Option<&Manifest>,
        job_identity: &str,
    ) -> Result<Option<CommitRecord>> {
        let mut matching_commit = None;

        for journal_path in self.workspace.list_entries(UNACKNOWLEDGED_PREFIX)? {
            let Some(journal) = versioned_json::read_json::<Journal>(self.file_system(), &journal_path)? else {
                continue;
            };

            let commit = manifest.and_then(|manifest| manifest.find_commit(&journal.run_id));
            match commit.filter(|commit| !commit.is_replaced) {
                Some(commit) if journal.job_identity == job_identity => matching_commit = Some(commit.clone()),
                Some(_) => {}
                None => self.workspace.acknowledge_commit(&journal.run_id)?,
            }
        }
        Ok(matching_commit)
    }

    /// Checks that `request.mode` is valid for the target's contents, and returns the data that the write retains.
    pub fn check_write_mode(&self, request: &WriteRequest<'_>) -> Result<Vec<FileMetadata>> {
        let target = self.location.get_load_directory();
        let Some(mut entries) = self.list_contents(target)? else {
            return Ok(Vec::new());
        };

        match request.mode {
            WriteMode::Create => {
                let hint = if request.is_idempotent {
                    "Specify --merge-key to update the target's rows, or --append to add to them."
                } else {
                    "Specify --delete-target-dir to replace the target's files, or --append to add to them."
                };
                Err(Error::new_failed(format!("{target} already exists")).with_hint(hint))
            }
            WriteMode::Overwrite if self.environment.contains_home_directory(target)? => {
                Err(Error::new_usage(format!("replacing {target} would delete the working or home directory"))
                    .with_hint("Specify a directory that contains only this table, and run from outside it."))
            }
            WriteMode::Overwrite => Ok(Vec::new()),
            WriteMode::OverwritePartitions | WriteMode::Append => {
                entries.retain(FileMetadata::is_data);
                Ok(entries)
            }
        }
    }

    /// Fails unless files written by `spec` have the format and columns of `existing_data`.
    ///
    /// The hint names `overwrite_flag` as the alternative.
    pub fn check_same_format(
        &self,
        spec: &WriteSpec,
        manifest: Option<&Manifest>,
        existing_data: &[FileMetadata],
        overwrite_flag: &str,
    ) -> Result<()> {
        let Some(first_entry) = existing_data.iter().find(|entry| entry.is_directory || entry.length > 0) else {
            return Ok(());
        };
        let target = self.location.get_load_directory();
        let new_manifest = Manifest::new(spec, &self.location);

        let result = match manifest {
            Some(manifest) => {
                compare_manifests(manifest, &new_manifest).context(|| format!("cannot append to {target}"))
            }
            None => self
                .compare_with_file(spec, &new_manifest, first_entry)
                .context(|| format!("cannot append to the directory of {target}/{}", first_entry.name.display())),
        };

        result.map_err(|error| {
            error.with_hint(format!(
                "Append with the same format, delimiters and columns, or replace the target with {overwrite_flag}."
            ))
        })
    }

    /// Compares `spec` with the header and footer of `file`, which is not listed in a manifest.
    fn compare_with_file(&self, spec: &WriteSpec, new_manifest: &Manifest, file: &FileMetadata) -> Result<()> {
        if file.is_directory {
            return Err(Error::new_failed("the entry is a directory, and no manifest describes the files below it"));
        }
        if !new_manifest.partition_keys.is_empty() {
            return Err(Error::new_failed("the file is outside any partition"));
        }

        let path = self.location.get_load_directory().path.join(&file.name);
        let tail = self.file_system().read_range(&path, file.length.saturating_sub(APPEND_CHECK_BYTES)..file.length)?;
        let head = self.file_system().read_range(&path, 0..APPEND_CHECK_BYTES)?;

        spec.format.check_appendable(spec.get_file_columns(), &file.name.to_string_lossy(), &head, tail)
    }
}

fn compare_manifests(existing: &Manifest, new: &Manifest) -> Result<()> {
    if discriminant(&existing.layout) != discriminant(&new.layout) {
        return Err(Error::new_failed(format!(
            "the target is {}, and this import writes {}",
            existing.layout, new.layout
        )));
    }
    if existing.layout != new.layout {
        return Err(Error::new_failed("the target was written with different delimiters, escaping or null markers"));
    }
    if existing.partition_keys != new.partition_keys {
        return Err(Error::new_failed(format!(
            "the target has the partition keys {:?}, but this import has {:?}",
            existing.partition_keys, new.partition_keys
        )));
    }

    FileFormat::check_same_columns(&existing.format_columns(), &new.format_columns())
}
