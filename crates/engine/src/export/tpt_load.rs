//! Plans the TPT Load or Stream job that loads a staging table, and encodes its records.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, Int64Array};
use tdferry_core::{Context, ErrorContext, HiveType, Result};
use tdferry_database::{
    TableName, TargetColumn,
    load::{StagingKind, StagingTable, TptLoadNames},
};
use tdferry_tpt::{
    codec::{RecordEncoder, RecordLayout, WireType},
    job::{LoadTarget, TptOperator, TptSettings, TptStatement},
};

use super::job::ExportJob;
use crate::transport::{TptFallback, TptResult};

/// The record layout for a staging table: the split index, the line number and then the loaded columns.
#[derive(Clone)]
pub(crate) struct TptRecordLayout {
    pub layout: RecordLayout,
    field_types: Vec<HiveType>,
}

impl TptRecordLayout {
    /// Returns the layout for the columns of `staging`.
    pub fn from_staging(staging: &StagingTable) -> TptResult<Self> {
        let mut wire_types = vec![WireType::Integer(4), WireType::Integer(8)];
        let mut field_types = vec![HiveType::Int, HiveType::BigInt];

        for column in &staging.columns {
            let TargetColumn { name, source_type, .. } = column;
            let Some(wire_type) = WireType::from_load_target_type(source_type) else {
                return Err(TptFallback::UnsupportedColumn { name: name.clone(), source_type: source_type.clone() });
            };
            wire_types.push(wire_type);
            field_types.push(column.get_batch_type());
        }

        let layout = RecordLayout::from_wire_types(wire_types).ok_or(TptFallback::RowTooWide)?;
        Ok(Self { layout, field_types })
    }

    /// Appends the rows of `arrays` to `records`. Returns the indices of the rows that cannot be encoded.
    pub fn encode_rows(
        &self,
        split_index: usize,
        arrays: &[ArrayRef],
        lines: &Int64Array,
        records: &mut Vec<u8>,
    ) -> Result<Vec<usize>> {
        let split_indices = Int32Array::from_value(split_index as i32, lines.len());
        let origin_arrays: [ArrayRef; 2] = [Arc::new(split_indices), Arc::new(lines.clone())];

        RecordEncoder::new(&self.layout, &self.field_types).encode_rows(&[&origin_arrays, arrays].concat(), records)
    }

    /// Returns the split index and the line number in `record`, which comes from TPT's error table.
    pub(super) fn decode_origin(&self, record: &[u8]) -> Option<(usize, i64)> {
        let (split_bytes, remaining) = record.get(self.layout.count_indicator_bytes()..)?.split_first_chunk()?;

        Some((u32::from_le_bytes(*split_bytes) as usize, i64::from_le_bytes(*remaining.first_chunk()?)))
    }
}

/// Returns the TPT statement that inserts into `staging` and stops after `error_limit` rejected rows.
pub(crate) fn build_load_statement(staging: &StagingTable, error_limit: u64) -> TptStatement<'static> {
    let TptLoadNames { table, columns, error_tables, log_table } = staging.build_tpt_names();

    TptStatement::Insert(LoadTarget { table, columns, error_tables, log_table, error_limit })
}

/// The TPT job of an export.
pub(super) struct TptLoadPlan {
    pub settings: TptSettings,
    pub record_layout: TptRecordLayout,
    /// The user-specified table that stores TPT's error rows.
    pub error_table: Option<TableName>,
}

impl TptLoadPlan {
    /// Plans the TPT job that loads `staging`. Returns `None` if `job` does not request TPT.
    pub fn select_plan(job: &ExportJob, staging: &StagingTable) -> Result<Option<TptResult<Self>>> {
        let settings = match job.transport.select_tpt(&job.connection, staging.target.dialect)? {
            None => return Ok(None),
            Some(Err(fallback)) => return Ok(Some(Err(fallback))),
            Some(Ok(settings)) => settings,
        };

        let error_table = settings.options.get_error_table().map(str::parse::<TableName>).transpose();
        let error_table = error_table.context(|| ErrorContext::Flag("ErrorTableName".into()))?;
        Ok(Some(Self::from_staging(settings, staging, error_table)))
    }

    fn from_staging(settings: &TptSettings, staging: &StagingTable, error_table: Option<TableName>) -> TptResult<Self> {
        if staging.kind != StagingKind::Managed {
            return Err(TptFallback::NoPermanentStagingTable);
        }

        let record_layout = TptRecordLayout::from_staging(staging)?;
        let has_lobs =
            record_layout.layout.wire_types.iter().any(|wire_type| matches!(wire_type, WireType::Lob { .. }));
        let operator = if has_lobs { TptOperator::Stream } else { settings.operator };

        Ok(Self { settings: TptSettings { operator, ..settings.clone() }, record_layout, error_table })
    }

    /// Returns the phrase that completes "The rows are loaded ...".
    pub fn describe_transport(&self, requested: &TptSettings) -> String {
        let operator = self.settings.operator;
        let reason =
            if operator == requested.operator { "" } else { ", because the Load operator does not support LOBs" };

        format!("by TPT's {operator:?} operator{reason}")
    }
}
