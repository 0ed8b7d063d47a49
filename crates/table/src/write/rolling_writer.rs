//! Writes the rows of one partition, starting a new file whenever the current one reaches the size limit.

use arrow_array::RecordBatch;
use tdferry_core::{Context, Result};
use tdferry_formats::{FormatWriter, WriterResources};

use super::staged_files::{StagedFile, StagedFileFactory, WrittenFiles};

/// The writer of one partition, or of a table without partitions.
pub struct RollingFileWriter<'a> {
    factory: &'a StagedFileFactory<'a>,
    partition_values: Vec<String>,
    resources: WriterResources,
    open_file: Option<OpenFile>,
    written: WrittenFiles,
}

struct OpenFile {
    staged_file: StagedFile,
    writer: Box<dyn FormatWriter>,
}

impl<'a> RollingFileWriter<'a> {
    /// Returns a single-threaded writer with the memory limit of `factory`.
    pub fn new(factory: &'a StagedFileFactory<'a>, partition_values: Vec<String>) -> Self {
        Self::with_resources(
            factory,
            partition_values,
            WriterResources::new_single_threaded(factory.limits.memory_bytes),
        )
    }

    /// Returns a writer that uses the memory and threads of `resources`.
    pub fn with_resources(
        factory: &'a StagedFileFactory<'a>,
        partition_values: Vec<String>,
        resources: WriterResources,
    ) -> Self {
        Self { factory, partition_values, resources, open_file: None, written: WrittenFiles::default() }
    }

    /// Writes `batch`, which has the file columns of the write.
    pub fn write_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }

        self.append_to_open_file(batch).context(|| self.factory.format_error_context())
    }

    /// Finishes the last file. Creates no file if no rows were written.
    pub fn finish_files(mut self) -> Result<WrittenFiles> {
        self.finish_open_file().context(|| self.factory.format_error_context())?;

        Ok(self.written)
    }

    /// Finishes the last file. Creates an empty file if no rows were written.
    pub fn finish_with_at_least_one_file(mut self) -> Result<WrittenFiles> {
        if self.written.files.is_empty() {
            let factory = self.factory;
            self.ensure_open_file().context(|| factory.format_error_context())?;
        }

        self.finish_files()
    }

    fn append_to_open_file(&mut self, batch: &RecordBatch) -> Result<()> {
        let max_file_bytes = self.factory.limits.max_file_bytes;
        let open_file = self.ensure_open_file()?;

        open_file.writer.append_batch(batch)?;
        open_file.staged_file.row_count += batch.num_rows() as u64;

        if open_file.writer.estimate_file_size() >= max_file_bytes {
            self.finish_open_file()?;
        }
        Ok(())
    }

    fn ensure_open_file(&mut self) -> Result<&mut OpenFile> {
        let open_file = match self.open_file.take() {
            Some(open_file) => open_file,
            None => self.create_file()?,
        };

        Ok(self.open_file.insert(open_file))
    }

    fn create_file(&self) -> Result<OpenFile> {
        let spec = self.factory.spec;
        let (path, file) = self.factory.create_file()?;

        let writer = spec.format.create_writer(spec.get_file_columns(), file, self.resources)?;
        let staged_file =
            StagedFile { path, partition_values: self.partition_values.clone(), row_count: 0, byte_count: 0 };
        Ok(OpenFile { staged_file, writer })
    }

    fn finish_open_file(&mut self) -> Result<()> {
        let Some(OpenFile { staged_file, writer }) = self.open_file.take() else {
            return Ok(());
        };

        let metrics = writer.finish_file()?;
        self.written.files.push(StagedFile { byte_count: metrics.bytes, ..staged_file });
        self.written.metrics += metrics;
        Ok(())
    }
}
