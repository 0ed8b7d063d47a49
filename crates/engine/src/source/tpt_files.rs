//! Reads the rows of an import from files that FastExport or TPT wrote.

use std::{io::Read, sync::Arc};

use tdferry_core::{Column, Context, Error, Result};
use tdferry_database::SplitQuery;
use tdferry_formats::{Codec, open_decompressed_stream};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_table::{
    TableSource,
    scan::{DataFile, PartitionFilter},
};
use tdferry_tpt::{
    codec::{RecordLayout, RecordSplitter},
    file::{LAYOUT_DETECTION_BYTES, LayoutHints, TableDefinition},
};

use super::{
    row_source::{ReadLimits, ReadOutcome, RowSource, SinkFactory},
    tpt_records::{BlockHandler, RecordPipeline, TptReadPlan},
};
use crate::execution::{JobContext, LazySession};

/// The input files of `--from-tpt-file`, with their user-specified table definition and layout hints.
#[derive(Debug, Clone)]
pub struct TptFiles {
    /// A file, a directory or a glob pattern.
    pub path: String,
    /// The definition of the table that was exported.
    pub table: TableDefinition,
    /// The parts of the record layout that were given as flags.
    pub hints: LayoutHints,
}

impl TptFiles {
    /// Detects the record layout from the first file that is not empty, and finds the field of each of `columns`.
    pub(crate) fn plan_read(&self, columns: &[Column], environment: &HadoopEnvironment) -> Result<TptReadPlan> {
        let files = self.list_files(environment)?;

        let mut head = Vec::new();
        let mut layout = self.hints.detect_layout(&self.table, &head)?;
        for file in &files {
            layout = self.detect_layout(file, &mut head).context(|| &file.location)?;
            if !head.is_empty() {
                break;
            }
        }

        let find_field = |column: &Column| self.table.columns.iter().position(|field| field.name == column.source.name);
        Ok(TptReadPlan { layout, field_indices: columns.iter().map(find_field).collect(), sql: None })
    }

    /// Reads the first bytes of `file` into `head`, and detects the record layout from them.
    fn detect_layout(&self, file: &DataFile, head: &mut Vec<u8>) -> Result<RecordLayout> {
        open_decompressed(file)?.take(LAYOUT_DETECTION_BYTES as u64).read_to_end(head)?;

        self.hints.detect_layout(&self.table, head)
    }

    fn list_files(&self, environment: &HadoopEnvironment) -> Result<Vec<DataFile>> {
        let scan = TableSource::Path(self.path.clone()).plan_scan(environment, &PartitionFilter::default())?;

        if let Some(key) = scan.partition_keys.get(scan.optional_key_count) {
            return Err(Error::new_failed(format!(
                "{} has directories named {}=..., whose values would be lost",
                scan.name, key.name
            ))
            .with_hint(
                "Import each directory with --hive-partition-value, or select them with a glob pattern such \
                as DIR/*.",
            ));
        }
        if scan.files.is_empty() {
            return Err(Error::new_failed(format!("{} contains no file", scan.name))
                .with_hint("An export of 0 rows also writes a file. Check that the file transfer is complete."));
        }
        Ok(scan.files)
    }
}

/// Reads all files as one split.
pub(crate) struct TptFileSource<'a> {
    pipeline: RecordPipeline<'a>,
    files: &'a TptFiles,
    context: JobContext<'a>,
}

impl<'a> TptFileSource<'a> {
    /// Returns a source that decodes `files` as `plan` describes.
    pub fn new(
        plan: &'a TptReadPlan,
        files: &'a TptFiles,
        columns: &'a [Column],
        limits: ReadLimits,
        context: JobContext<'a>,
    ) -> Self {
        Self { pipeline: RecordPipeline { plan, columns, limits }, files, context }
    }

    fn read_blocks(&self, handle_block: BlockHandler<'_>) -> Result<()> {
        for file in &self.files.list_files(self.context.environment)? {
            let origin: Arc<str> = file.location.to_string().into();
            let stream = open_decompressed(file).context(|| &file.location)?;
            let mut splitter =
                RecordSplitter::new(stream, self.pipeline.plan.layout.framing, self.pipeline.limits.fetch.batch_bytes);

            while let Some(block) = splitter.read_block().context(|| &file.location)? {
                self.context.cancellation.check_cancelled()?;
                handle_block(block, &origin)?;
            }
            file.check_unchanged().context(|| &file.location)?;
        }
        Ok(())
    }
}

impl RowSource for TptFileSource<'_> {
    fn read_split(&self, _: &SplitQuery, _: &mut LazySession, sinks: &dyn SinkFactory) -> Result<ReadOutcome> {
        self.pipeline.decode_blocks(sinks, |handle_block| self.read_blocks(handle_block))
    }
}

fn open_decompressed(file: &DataFile) -> Result<Box<dyn Read>> {
    Ok(open_decompressed_stream(Codec::from_file_name(&file.name), file.open_stream()?)?)
}
