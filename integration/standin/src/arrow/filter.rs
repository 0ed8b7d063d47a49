//! Evaluates split conditions on batches of rows of an Arrow table (vectorized evaluation).

use std::cmp::Ordering;

use super::table::ArrowTable;
use crate::{
    cell::{CellConsumer, CellValue},
    error::Result,
    row_hash::{BUCKET_SHIFT, update_hash},
};

/// The value of an expression for each row, with `None` for NULL. A condition is 0 or 1.
type RowValues = Vec<Option<i64>>;

/// The expressions over integers and dates that split conditions consist of. A date is represented as days
/// since the Unix epoch.
#[derive(Debug, Clone)]
pub enum VectorExpression {
    /// The column at this index.
    Column(usize),
    /// A literal.
    Constant(i64),
    /// HASHROW of one value.
    Hash(Box<Self>),
    /// HASHBUCKET of a row hash.
    Bucket(Box<Self>),
    /// MOD by a positive constant.
    Remainder {
        /// The left operand.
        dividend: Box<Self>,
        /// The right operand.
        divisor: u32,
    },
    /// A comparison with a constant.
    Compare {
        /// The left operand.
        operand: Box<Self>,
        /// The orderings of `operand` relative to `constant` for which the comparison is true.
        true_orderings: &'static [Ordering],
        /// The right operand.
        constant: i64,
    },
    /// IS NULL.
    IsNull(Box<Self>),
    /// AND.
    And(Box<Self>, Box<Self>),
    /// OR.
    Or(Box<Self>, Box<Self>),
}

impl VectorExpression {
    /// Returns the expression's value for each of `row_indices` in batch `batch_index`.
    pub(super) fn evaluate_rows(&self, table: &ArrowTable, batch_index: usize, row_indices: &[u32]) -> RowValues {
        let evaluate_operand = |operand: &Self| operand.evaluate_rows(table, batch_index, row_indices);

        match self {
            Self::Column(column_index) => {
                let mut values = Vec::with_capacity(row_indices.len());
                let _ = table.read_cells(batch_index, *column_index, row_indices, &mut values);
                values
            }
            Self::Constant(constant) => vec![Some(*constant); row_indices.len()],
            Self::Hash(key) => map_in_place(evaluate_operand(key), |key| Some(update_hash(0, key.unwrap_or(0)))),
            Self::Bucket(hash) => map_in_place(evaluate_operand(hash), |hash| Some(hash? >> BUCKET_SHIFT)),
            Self::Remainder { dividend, divisor } => {
                map_in_place(evaluate_operand(dividend), |value| Some(value? % i64::from(*divisor)))
            }
            Self::Compare { operand, true_orderings, constant } => {
                let truth_table = [Ordering::Less, Ordering::Equal, Ordering::Greater]
                    .map(|ordering| i64::from(true_orderings.contains(&ordering)));
                map_in_place(evaluate_operand(operand), |value| {
                    Some(truth_table[(value?.cmp(constant) as i8 + 1) as usize])
                })
            }
            Self::IsNull(operand) => map_in_place(evaluate_operand(operand), |value| Some(value.is_none().into())),
            // There is no NOT expression, so an unknown operand can be treated as false.
            Self::And(left, right) | Self::Or(left, right) => {
                let min_true_count = if matches!(self, Self::And(..)) { 2 } else { 1 };
                let mut right_values = evaluate_operand(right).into_iter();
                map_in_place(evaluate_operand(left), |left_value| {
                    let true_count = left_value.unwrap_or(0) + right_values.next()?.unwrap_or(0);
                    Some((true_count >= min_true_count).into())
                })
            }
        }
    }
}

impl CellConsumer for RowValues {
    #[inline(always)]
    fn consume_cell(&mut self, cell: CellValue<'_>) -> Result<()> {
        self.push(match cell {
            CellValue::Integer(integer) => Some(integer),
            CellValue::Date(epoch_days) => Some(epoch_days.into()),
            _ => None,
        });
        Ok(())
    }
}

fn map_in_place(mut values: RowValues, mut transform: impl FnMut(Option<i64>) -> Option<i64>) -> RowValues {
    for value in &mut values {
        *value = transform(*value);
    }
    values
}
