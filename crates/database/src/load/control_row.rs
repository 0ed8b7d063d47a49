//! The control row of a staging table, and its encoding in the tracking columns.
//!
//! | Column | Content |
//! |---|---|
//! | `tdferry_split` | [`CONTROL_SPLIT`] |
//! | `tdferry_attempt` | `2 * plan_day + is_kept` |
//! | `tdferry_file` | `creation_day` |
//! | `tdferry_line` | The committed row count, -1 before the commit, or -2 after its acknowledgement |
//!
//! Days are counted from the Unix epoch, and an absent day is stored as 0. Other releases read this layout.

use std::time::SystemTime;

/// The value of `tdferry_split` that identifies the control row.
pub const CONTROL_SPLIT: i64 = -1;

const PENDING: i64 = -1;
const ACKNOWLEDGED: i64 = -2;
const SECONDS_PER_DAY: u64 = 86_400;

/// The state of the transaction that moves the staged rows to the target.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CommitState {
    /// The transaction has not committed.
    #[default]
    Pending,
    /// The transaction committed this number of rows, but the run has not reported its success.
    Committed(u64),
    /// The run has reported its success.
    Acknowledged,
}

/// The state of a staging table. The default represents a control row that is missing or unreadable.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ControlRow {
    /// True if the table is retained after the job.
    pub is_kept: bool,
    /// The day on which the table was assigned to the workers of a distributed job.
    pub plan_day: Option<i64>,
    /// The day on which the table was created. `None` if the run history records the commit.
    pub creation_day: Option<i64>,
    pub commit_state: CommitState,
}

/// The tracking column values of the control row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EncodedControlRow {
    pub attempt: i64,
    pub file: i64,
    pub line: i64,
}

impl CommitState {
    /// Returns the value of `tdferry_line`.
    pub fn encode_state(self) -> i64 {
        match self {
            Self::Pending => PENDING,
            Self::Committed(row_count) => row_count.cast_signed(),
            Self::Acknowledged => ACKNOWLEDGED,
        }
    }

    /// Decodes the value of `tdferry_line`.
    pub fn decode_state(line: i64) -> Self {
        match line {
            0.. => Self::Committed(line.cast_unsigned()),
            ACKNOWLEDGED => Self::Acknowledged,
            _ => Self::Pending,
        }
    }
}

impl ControlRow {
    /// Encodes the control row as tracking column values.
    pub fn encode_row(self) -> EncodedControlRow {
        EncodedControlRow {
            attempt: 2 * self.plan_day.unwrap_or(0) + i64::from(self.is_kept),
            file: self.creation_day.unwrap_or(0),
            line: self.commit_state.encode_state(),
        }
    }

    /// Decodes a control row from its tracking column values.
    pub fn decode_row(EncodedControlRow { attempt, file, line }: EncodedControlRow) -> Self {
        let decode_day = |day: i64| (day > 0).then_some(day);

        Self {
            is_kept: attempt % 2 == 1,
            plan_day: decode_day(attempt / 2),
            creation_day: decode_day(file),
            commit_state: CommitState::decode_state(line),
        }
    }

    /// Decodes the text of the attempt, file and line columns. A missing or invalid value yields the default.
    pub fn from_text(values: &[String]) -> Self {
        let parse_value = |index: usize| values.get(index).and_then(|text| text.trim().parse().ok()).unwrap_or(-1);

        Self::decode_row(EncodedControlRow { attempt: parse_value(0), file: parse_value(1), line: parse_value(2) })
    }
}

/// Returns the number of whole days since the Unix epoch.
pub fn get_current_day() -> i64 {
    (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / SECONDS_PER_DAY).cast_signed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encoding_matches_the_stored_layout_in_both_directions() {
        for (is_kept, plan_day, creation_day, commit_state, (attempt, file, line)) in [
            (false, None, Some(20_826), CommitState::Pending, (0, 20_826, -1)),
            (true, None, None, CommitState::Acknowledged, (1, 0, -2)),
            (false, Some(20_826), None, CommitState::Committed(0), (41_652, 0, 0)),
            (true, Some(20_826), Some(20_825), CommitState::Committed(7), (41_653, 20_825, 7)),
        ] {
            let control_row = ControlRow { is_kept, plan_day, creation_day, commit_state };
            let encoded_row = EncodedControlRow { attempt, file, line };

            assert_eq!(control_row.encode_row(), encoded_row);
            assert_eq!(ControlRow::decode_row(encoded_row), control_row);
        }
    }

    #[test]
    fn missing_or_invalid_values_decode_as_the_default() {
        assert_eq!(ControlRow::from_text(&[]), ControlRow::default());
        assert_eq!(ControlRow::from_text(&["".into(), "x".into(), "".into()]), ControlRow::default());
    }
}
