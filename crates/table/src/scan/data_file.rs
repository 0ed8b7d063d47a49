//! One data file of a scan, and the schema by which it is read.

use std::{io, sync::Arc};

use serde::{Deserialize, Serialize};
use tdferry_core::{Error, Result};
use tdferry_formats::{
    FileLayout,
    read::{FileField, InputFile, InputStream, SourceFile, read_exact_range},
};
use tdferry_storage::{Location, Storage};

/// A file up to this size is fetched in one request, instead of one request per column.
const MAX_PREFETCH_BYTES: u64 = 2 << 20;
const COPY_CHUNK_BYTES: u64 = 8 << 20;

/// A data file that has been listed but not opened.
pub struct DataFile {
    /// The file's cluster and path.
    pub location: Location,
    /// The file name, whose extension indicates the format and codec.
    pub name: String,
    /// The size in bytes when the file was listed.
    pub length: u64,
    /// The modification time when the file was listed. `None` for a staged file, which no other process changes.
    pub modified_millis: Option<u64>,
    /// The storage that contains the file.
    pub storage: Arc<dyn Storage>,
    /// The file's layout and columns, if a catalog or a manifest records them.
    pub schema: Option<Arc<FileSchema>>,
    /// One value for each partition key of the scan. `None` is NULL.
    pub partition_values: Arc<[Option<String>]>,
}

/// The layout and columns that a catalog or a manifest records for data files.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileSchema {
    /// The file format, with its delimiters if it is text.
    pub layout: FileLayout,
    /// The columns that are stored in the files.
    pub columns: Vec<FileField>,
    /// True if the schema comes from a Hive table, and false if it comes from an import.
    #[serde(rename = "is_table")]
    pub is_from_catalog: bool,
    /// True if columns are matched by position, and the names inside the files are ignored.
    pub is_positional: bool,
    /// The number of lines to skip at the start of each text file.
    #[serde(rename = "header_lines")]
    pub header_line_count: usize,
    /// The character set of text files, if the table declares one.
    pub encoding: Option<String>,
}

impl FileSchema {
    /// Returns the schema of files that an import wrote with `layout` and `columns`.
    pub fn from_import(layout: FileLayout, columns: Vec<FileField>) -> Self {
        Self { layout, columns, is_from_catalog: false, is_positional: false, header_line_count: 0, encoding: None }
    }
}

impl DataFile {
    /// Returns the file at `location`, without a modification time.
    pub fn new(
        location: Location,
        storage: Arc<dyn Storage>,
        schema: Option<Arc<FileSchema>>,
        partition_values: Arc<[Option<String>]>,
        length: u64,
    ) -> Self {
        let name = location.path.file_name().unwrap_or_default().to_string_lossy().into();

        Self { location, name, length, modified_millis: None, storage, schema, partition_values }
    }

    /// Returns the size in bytes when the file was listed.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Returns a version string that changes whenever the file changes.
    pub fn format_version(&self) -> String {
        format!("{} {} {}", self.location, self.length, self.modified_millis.unwrap_or_default())
    }

    /// Copies the file's bytes to `output` without decoding them.
    pub fn copy_to(&self, output: &mut dyn io::Write) -> io::Result<()> {
        let file = self.open_raw_file()?;

        for start_offset in (0..self.length).step_by(COPY_CHUNK_BYTES as usize) {
            let chunk_length = COPY_CHUNK_BYTES.min(self.length - start_offset);
            output.write_all(&read_exact_range(&*file, start_offset, chunk_length)?)?;
        }
        Ok(())
    }

    /// Opens the file's bytes for sequential reading.
    pub fn open_stream(&self) -> io::Result<InputStream> {
        Ok(InputStream::new(&self.open_raw_file()?, 0))
    }

    /// Opens the file for decoding. The format is specified by `schema`, or is detected if `schema` is `None`.
    pub fn open(&self) -> Result<SourceFile> {
        let file_kind = self.schema.as_ref().map(|schema| schema.layout.get_kind());

        SourceFile::open(self.open_raw_file()?, &self.name, file_kind)
    }

    /// Fails if the file's size or modification time has changed since it was listed.
    pub fn check_unchanged(&self) -> Result<()> {
        if let Some(metadata) = self.storage.read_metadata(&self.location.path)?
            && metadata.length == self.length
            && self.modified_millis.is_none_or(|listed_millis| listed_millis == metadata.modified_millis)
        {
            return Ok(());
        }

        Err(Error::new_failed("the file changed while it was being read")
            .with_hint("Run the same command again once the file's writer has finished."))
    }

    fn open_raw_file(&self) -> io::Result<Arc<dyn InputFile>> {
        let file = self.storage.open_file(&self.location.path)?;
        if self.length > MAX_PREFETCH_BYTES {
            return Ok(file.into());
        }

        Ok(Arc::new(file.read_range(0..self.length)?))
    }
}
