//! Checks TPT by loading one row that has every supported type, and exporting it again.

use arrow_array::{Array, RecordBatch};
use tdferry_core::{CancellationToken, Column, Error, Result, render::ColumnView};
use tdferry_database::{ConnectionConfig, Session, SourceRelation, SourceSelection, probe::SampleTable};
use tdferry_tpt::{
    codec::{RecordDecoder, RecordSplitter},
    job::{RecordReader, RecordWriter, TptOperator, TptSettings, TptStatement},
};

use super::check::CheckReporter;
use crate::{
    export::{TptRecordLayout, build_load_statement},
    source::{TptReadPlan, plan_tpt_export},
    transport::start_tbuild,
};

const FAILURE_HINT: &str = "Until this check passes, omit --transport tpt.";
const BLOCK_BYTES: usize = 1 << 20;

/// The context of the TPT checks for one database.
pub(super) struct TptChecks<'a> {
    /// The job's TPT settings. Each check selects its own operator.
    pub settings: &'a TptSettings,
    /// The database that TPT logs on to.
    pub connection: &'a ConnectionConfig,
    /// An open ODBC session with the same database.
    pub session: &'a Session,
    /// Cancels a running TPT job.
    pub cancellation: &'a CancellationToken,
}

impl TptChecks<'_> {
    /// Runs the checks on a temporary table, and stops at the first failed check.
    pub fn run_checks(&self, reporter: &mut CheckReporter<'_>) {
        if self.settings.find_program().is_err() {
            return reporter.report_skip("TPT", "tbuild is not in PATH, and --tbuild is not set");
        }

        let table_name = format!("tdferry_doctor_{:08x}", fastrand::u32(..));
        if let Err(error) = self.session.with_sample_table(&table_name, |sample| self.run_on_table(sample, reporter)) {
            reporter.report_failure("TPT", error, "This check requires the privilege to create a table.");
        }
    }

    fn run_on_table(&self, sample: &SampleTable, reporter: &mut CheckReporter<'_>) {
        if let Err(error) = self.load_sample(sample) {
            return reporter.report_failure("TPT Load", error, FAILURE_HINT);
        }
        reporter.report_pass("TPT Load", String::new());

        let file_settings = TptSettings { operator: TptOperator::Export, uses_pipe: false, ..self.settings.clone() };
        if let Err(error) = self.export_sample(sample, &file_settings) {
            return reporter.report_failure("TPT Export", error, FAILURE_HINT);
        }
        reporter.report_pass("TPT Export", String::new());

        // The pipe is optional, so its failure does not fail the diagnosis.
        match self.export_sample(sample, &TptSettings { uses_pipe: true, ..file_settings }) {
            Ok(()) => reporter.report_pass("TPT Export into a pipe", "--tpt-pipe is supported".to_owned()),
            Err(_) => reporter.report_skip("TPT Export into a pipe", "the export fails, so omit --tpt-pipe"),
        }
    }

    /// Loads the sample row with the Load operator.
    fn load_sample(&self, sample: &SampleTable) -> Result<()> {
        let staging = &sample.staging;
        let record_layout =
            TptRecordLayout::from_staging(staging).map_err(|fallback| Error::new_failed(fallback.to_string()))?;
        let mut records = Vec::new();
        record_layout.encode_rows(0, &sample.arrays, &vec![1].into(), &mut records)?;

        let settings = TptSettings { operator: TptOperator::Load, ..self.settings.clone() };
        let statement = build_load_statement(staging, 1);
        let check_cancellation = || self.cancellation.check_cancelled();
        let job = start_tbuild(&settings, self.connection, &statement, &record_layout.layout, &check_cancellation)?;

        let mut writer = RecordWriter::new(job);
        writer.write_records(&records)?;
        writer.finish_records()?;

        match staging.read_tpt_error_rows(self.session, false, None)?.first() {
            Some(row) => {
                Err(Error::new_failed(format!("the database rejected the sample row with error {}", row.code)))
            }
            None => Ok(()),
        }
    }

    /// Exports the sample table with `settings`, and compares the row with the loaded row.
    fn export_sample(&self, sample: &SampleTable, settings: &TptSettings) -> Result<()> {
        let staging = &sample.staging;
        let columns: Vec<_> =
            staging.columns.iter().map(|column| Column::new(&column.name, column.source_type.clone())).collect();
        let selection =
            SourceSelection::from_source(SourceRelation::Table { name: staging.name.clone(), filter: None });
        let TptReadPlan { layout, field_indices, sql } = plan_tpt_export(&selection, &columns, self.session)?
            .map_err(|fallback| Error::new_failed(fallback.to_string()))?;

        let statement = TptStatement::Select(sql.as_deref().unwrap_or_default());
        let check_cancellation = || self.cancellation.check_cancelled();
        let job = start_tbuild(settings, self.connection, &statement, &layout, &check_cancellation)?;

        let block = RecordSplitter::new(RecordReader::new(job), layout.framing, BLOCK_BYTES).read_block()?;
        let block = block.ok_or_else(|| Error::new_failed("the export returned no row"))?;

        RecordDecoder::new(&layout, &columns, &field_indices, 0)
            .decode_block(&block, &mut |batch, _| check_first_row(&columns, &batch, &sample.formatted_values))
    }
}

/// Fails unless the first row of `batch` is formatted as `expected_values`.
fn check_first_row(columns: &[Column], batch: &RecordBatch, expected_values: &[impl AsRef<str>]) -> Result<()> {
    for ((column, array), expected_value) in columns.iter().zip(batch.columns()).zip(expected_values) {
        let expected_value = expected_value.as_ref();
        let actual_value = if array.is_valid(0) {
            ColumnView::new(array, column.hive_type).format_value(0)
        } else {
            "NULL".to_owned()
        };

        if actual_value != expected_value {
            return Err(Error::new_failed(format!(
                "the {} {expected_value:?} was exported as {actual_value:?}",
                column.source.source_type
            )));
        }
    }
    Ok(())
}
