//! Reads all rows of an import through one job of TPT's Export operator. The job is one split, retried as a unit.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use tdferry_core::{CancellationToken, Column, Error, Result};
use tdferry_database::{SINGLE_AMP_SELECT_CODE, Session, SourceSelection, SplitQuery};
use tdferry_tpt::{
    codec::{RecordLayout, RecordSplitter, WireType},
    job::{RecordReader, RowCounter, TptSettings, TptStatement},
};

use super::{
    row_source::{ReadLimits, ReadOutcome, RowSource, SinkFactory},
    tpt_records::{BlockHandler, RecordPipeline, TptReadPlan},
};
use crate::{
    execution::LazySession,
    transport::{TptFallback, TptResult, start_tbuild},
};

/// Builds the record layout and the query with which the Export operator reads `columns` of `selection`.
pub(crate) fn plan_tpt_export(
    selection: &SourceSelection,
    columns: &[Column],
    session: &Session,
) -> Result<TptResult<TptReadPlan>> {
    let layout = match build_layout(columns) {
        Ok(layout) => layout,
        Err(fallback) => return Ok(Err(fallback)),
    };

    let casts: Vec<_> = layout.wire_types.iter().map(|wire| wire.to_sql_cast_type()).collect();
    let sql = match selection.build_tpt_select(session, columns, &casts)? {
        Ok(sql) => sql,
        Err(reason) => return Ok(Err(TptFallback::UnsupportedQuery(reason.to_string()))),
    };

    let field_indices = (0..columns.len()).map(Some).collect();
    Ok(Ok(TptReadPlan { layout, field_indices, sql: Some(sql) }))
}

fn build_layout(columns: &[Column]) -> TptResult<RecordLayout> {
    let mut wire_types = Vec::new();
    for column in columns {
        let Some(wire_type) = WireType::from_exported_column(column) else {
            let source = column.source.clone();
            return Err(TptFallback::UnsupportedColumn { name: source.name, source_type: source.source_type });
        };
        wire_types.push(wire_type);
    }

    RecordLayout::from_wire_types(wire_types).ok_or(TptFallback::RowTooWide)
}

/// Runs `tbuild` and decodes the records that it writes.
pub(crate) struct TptExportSource<'a> {
    pipeline: RecordPipeline<'a>,
    sql: &'a str,
    settings: &'a TptSettings,
    cancellation: &'a CancellationToken,
    /// Prevents a retry of the fallback from starting another TPT job.
    has_declined: AtomicBool,
}

impl<'a> TptExportSource<'a> {
    /// Returns a source that executes `sql`, the query of `plan`.
    pub fn new(
        plan: &'a TptReadPlan,
        sql: &'a str,
        columns: &'a [Column],
        settings: &'a TptSettings,
        limits: ReadLimits,
        cancellation: &'a CancellationToken,
    ) -> Self {
        let pipeline = RecordPipeline { plan, columns, limits };

        Self { pipeline, sql, settings, cancellation, has_declined: AtomicBool::new(false) }
    }

    /// Passes all records to `handle_block`, and checks their number against the counts in TPT's log.
    fn read_blocks(&self, stream: &mut RecordReader<'_>, handle_block: BlockHandler<'_>) -> Result<()> {
        let origin: Arc<str> = "TPT's rows".into();
        let framing = self.pipeline.plan.layout.framing;

        let mut splitter = RecordSplitter::new(&mut *stream, framing, self.pipeline.limits.fetch.batch_bytes);
        while let Some(block) = splitter.read_block()? {
            handle_block(block, &origin)?;
        }

        let received_count = splitter.record_count;
        let exported_count = stream.process.get_row_count(RowCounter::Exported);
        let discarded_count = stream.process.get_row_count(RowCounter::Discarded).unwrap_or(0);
        if exported_count == Some(received_count) && discarded_count == 0 {
            return Ok(());
        }

        let exported_count = exported_count.map_or("an unknown number".into(), |count| count.to_string());
        Err(Error::new_failed(format!(
            "TPT row count mismatch: received {received_count}, but TPT exported {exported_count} and \
             discarded {discarded_count}"
        ))
        .with_hint("Nothing was published. --verbose shows TPT's log, and --transport odbc does not use TPT."))
    }
}

impl RowSource for TptExportSource<'_> {
    fn read_split(&self, _: &SplitQuery, session: &mut LazySession, sinks: &dyn SinkFactory) -> Result<ReadOutcome> {
        if self.has_declined.load(Relaxed) {
            return Ok(ReadOutcome::Declined);
        }
        // TPT opens its own sessions, so `session` would stay idle during the job.
        session.close();

        let check_running = || self.cancellation.check_cancelled();
        let work = TptStatement::Select(self.sql);
        let tbuild = start_tbuild(
            self.settings,
            session.get_connection_config()?,
            &work,
            &self.pipeline.plan.layout,
            &check_running,
        )?;
        let mut stream = RecordReader::new(tbuild);

        let fallback =
            match self.pipeline.decode_blocks(sinks, |handle_block| self.read_blocks(&mut stream, handle_block)) {
                Err(_) if stream.process.find_database_error_code() == Some(SINGLE_AMP_SELECT_CODE) => {
                    TptFallback::SingleAmpQuery
                }
                Ok(ReadOutcome::Declined) => TptFallback::ValueAtLengthLimit,
                result => return result,
            };

        tracing::info!("The rows are read {}.", fallback.describe_transport());
        self.has_declined.store(true, Relaxed);
        Ok(ReadOutcome::Declined)
    }
}
