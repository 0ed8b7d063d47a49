//! Inserts the listener's messages into a table. They are converted like an export's rows, but are not staged.

use arrow_array::{ArrayRef, Int64Array};
use tdferry_core::{CancellationToken, Result};
use tdferry_database::{TableSignature, TargetTable, load::Inserter};

use super::{attempt::filter_rows, control_session::ControlSession, job::ExportJob};
use crate::{
    mapping::{
        BatchConverter,
        json::{JsonBinding, JsonMessage, JsonShredder},
    },
    rejects::csv::BadRow,
};

/// A session and the mapping from JSON messages to the columns of one table.
pub struct DirectInserter<'a> {
    job: &'a ExportJob,
    control: ControlSession,
    target: TargetTable,
    binding: JsonBinding,
    /// The table's column types at the time of [`Self::open`].
    outline: TableSignature,
}

/// A batch of messages converted to rows.
pub struct ConvertedMessages {
    arrays: Vec<ArrayRef>,
    /// For each row of `arrays`, the index of its message in the batch.
    message_indices: Int64Array,
    /// The messages that cannot be loaded.
    pub rejected: Vec<RejectedMessage>,
}

/// A message that cannot be loaded into the target table.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RejectedMessage {
    /// The index of the message in its batch.
    pub index: usize,
    /// The reason for the rejection.
    pub reason: String,
}

impl<'a> DirectInserter<'a> {
    /// Logs on, and checks the JSON mapping of `job` against its table.
    pub fn open(job: &'a ExportJob, cancellation: &CancellationToken) -> Result<Self> {
        let mut control = ControlSession::new(&job.connection, None, 0, cancellation);
        let target = control.run_once(|session| TargetTable::from_catalog(session, &job.table))?;
        let outline = control.run_once(|session| TableSignature::describe_table(session, &target.name))?;

        let binding = job.input_options.json.clone().unwrap_or_default().bind_columns(&target, |_| true)?;
        binding.check_insertable(&target)?;

        Ok(Self { job, control, target, binding, outline })
    }

    /// Returns true if the table's columns are unchanged since [`Self::open`]. A changed type could round values.
    pub fn is_schema_current(&mut self) -> Result<bool> {
        self.control.run_once(|session| Ok(TableSignature::describe_table(session, &self.target.name)? == self.outline))
    }

    /// Converts `messages` to the table's column types.
    pub fn convert_messages<'m>(&self, messages: impl Iterator<Item = JsonMessage<'m>>) -> Result<ConvertedMessages> {
        let columns = &self.binding.columns;
        let max_value_bytes = self.job.options.limits.max_value_bytes;

        let mut rows = JsonShredder::new(&self.binding).shred_messages((0..).zip(messages.map(Ok)));
        BatchConverter::new_for_json(columns, self.target.dialect, &self.job.input_options, max_value_bytes)
            .convert_batch(&mut rows);

        let mut is_valid = vec![true; rows.line_numbers.len()];
        let mut rejected = Vec::new();
        for row_values in rows.bad_values.chunk_by(|first, second| first.row_index == second.row_index) {
            let index = row_values[0].row_index;
            let reason = BadRow::from_bad_values(columns, 0, row_values, vec![None; columns.len()]).problem;
            is_valid[index] = false;
            rejected.push(RejectedMessage { index, reason });
        }

        let (arrays, message_indices) = filter_rows(&rows.arrays, &rows.line_numbers.into(), is_valid)?;
        Ok(ConvertedMessages { arrays, message_indices, rejected })
    }

    /// Inserts `messages`, and adds each message that the database rejects to `messages.rejected`.
    ///
    /// After an error, some of the rows may have been inserted.
    pub fn insert_messages(&mut self, messages: &mut ConvertedMessages) -> Result<()> {
        let ConvertedMessages { arrays, message_indices, rejected } = messages;

        self.control.run_once(|session| {
            let mut inserter = Inserter::prepare_insert(session, &self.target.name, &self.binding.columns, None)?;

            inserter.insert_rows(arrays, message_indices, &mut |refusal| {
                let index = message_indices.value(refusal.row_index) as usize;
                rejected.push(RejectedMessage {
                    index,
                    reason: format!("the database rejected the row: {}", refusal.message),
                });
                Ok(())
            })
        })
    }
}
