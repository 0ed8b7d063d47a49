//! Plans an import: resolves the columns of a selection and builds the query of each split.

use serde::{Deserialize, Serialize};
use tdferry_core::{Column, Context, Result, SourceColumn};

use crate::{
    dialect::WideTextMode,
    selection::{ResolvedSelection, SourceRelation, SourceSelection, SplitPredicate},
    session::Session,
    split::{self, SplitOptions},
};

/// Queries that together return each selected row exactly once.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExtractPlan {
    /// The query of each split.
    pub splits: Vec<SplitQuery>,
    /// The user-facing description of the split method.
    #[serde(rename = "method")]
    pub method_description: String,
    /// The number of full scans of the source, unless an index or a partition avoids the scan.
    #[serde(rename = "full_scans")]
    pub full_scan_count: usize,
}

/// The SQL that reads one split.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SplitQuery {
    /// The primary SELECT, which is executed before any fallback to `lob_sql`.
    pub sql: String,
    /// The fallback SELECT, which casts wide text columns to LOBs. It is slower than `sql` but never truncates.
    pub lob_sql: Option<String>,
}

impl SourceSelection {
    /// Looks up the source and assigns its rows to splits.
    ///
    /// `map_columns` returns the columns in the order in which to fetch them. It is called before the splits are
    /// planned, so that an invalid job fails without a scan.
    pub fn plan_extract(
        &self,
        session: &Session,
        split_options: &SplitOptions,
        map_columns: impl FnOnce(Vec<SourceColumn>) -> Result<Vec<Column>>,
    ) -> Result<(Vec<Column>, ExtractPlan)> {
        let mut source = self.resolve_source(session)?;
        let columns = map_columns(source.selected_columns.clone())?;
        source.selected_columns = columns.iter().map(|column| column.source.clone()).collect();
        validate_filter(&source)?;

        let split_plan = split::plan_splits(&source, split_options)?;
        let splits: Vec<_> =
            split_plan.predicates.iter().map(|predicate| SplitQuery::new(&source, predicate)).collect();
        if splits.len() > 1 {
            session
                .describe_query(&splits[0].sql)
                .context(|| format!("cannot prepare the query that is split by {}", split_plan.description))?;
        }

        Ok((
            columns,
            ExtractPlan {
                splits,
                method_description: split_plan.description,
                full_scan_count: split_plan.full_scan_count,
            },
        ))
    }
}

impl SplitQuery {
    fn new(source: &ResolvedSelection<'_>, predicate: &SplitPredicate) -> Self {
        let dialect = source.session.dialect;
        let may_truncate = source.selected_columns.iter().any(|column| dialect.may_truncate(&column.source_type));

        Self {
            sql: source.build_split_query(predicate, WideTextMode::Inline),
            lob_sql: may_truncate.then(|| source.build_split_query(predicate, WideTextMode::Lob)),
        }
    }
}

/// Checks that `--where` is valid without the parentheses that enclose it in the query of a split.
///
/// An unbalanced parenthesis in the filter could otherwise close the outer pair and bypass the split condition.
fn validate_filter(source: &ResolvedSelection<'_>) -> Result<()> {
    if let SourceRelation::Table { filter: Some(filter), .. } = &source.selection.source
        && let Some(table) = &source.table
    {
        let sql = format!("SELECT 1 FROM {} WHERE {filter}", table.name.to_sql(source.session.dialect));
        source.session.describe_query(&sql).context(|| "cannot prepare the query with --where")?;
    }
    Ok(())
}
