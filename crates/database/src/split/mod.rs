//! Assigns rows to splits. With every method each row is in exactly one split, even if the data changes after planning.

mod key;
mod ranges;
mod split_points;

use std::str::FromStr;

use tdferry_core::{Context, Error, ErrorKind, Result};

use self::{key::SplitKey, split_points::SplitPoints};
use crate::{
    catalog::{self, CatalogTable},
    dialect::{SqlDialect, WideTextMode},
    query_analysis::{CONDITIONS_PLACEHOLDER, QueryClass, classify_query},
    selection::{FALSE_CONDITION, ResolvedSelection, SourceRelation, SplitPredicate, substitute_conditions},
};

/// How rows are assigned to splits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SplitMethod {
    /// By Teradata's hash of the key.
    Hash,
    /// By ranges of the key.
    Value,
    /// By ranges of Teradata's partition numbers.
    Partition,
    /// By the Teradata AMP that stores the row.
    Amp,
}

impl FromStr for SplitMethod {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().trim_start_matches("split.by.") {
            "hash" => Ok(Self::Hash),
            "value" => Ok(Self::Value),
            "partition" => Ok(Self::Partition),
            "amp" => Ok(Self::Amp),
            _ => {
                Err(Error::new_usage(format!("unknown split method {text:?}; expected hash, value, partition or amp")))
            }
        }
    }
}

/// The user's options for splitting.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SplitOptions {
    /// The maximum number of splits.
    pub max_split_count: usize,
    /// `None` selects the default for the database.
    pub method: Option<SplitMethod>,
    /// The value of `--split-by`: a column, a list of columns or an expression.
    pub key: Option<String>,
    /// A query that returns the minimum and the maximum of the key.
    pub boundary_query: Option<String>,
}

/// The assignment of rows to splits.
pub struct SplitPlan {
    /// The predicate of each split.
    pub predicates: Vec<SplitPredicate>,
    /// The user-facing description of the split method, which is stored in plans and reports.
    pub description: String,
    /// The number of full scans of the source, unless an index or a partition avoids the scan.
    pub full_scan_count: usize,
}

impl SplitPlan {
    fn with_single_split() -> Self {
        Self {
            predicates: vec![SplitPredicate::All],
            description: "one session reads every row".into(),
            full_scan_count: 1,
        }
    }
}

/// Divides the rows of `source` into at most `options.max_split_count` splits.
pub fn plan_splits(source: &ResolvedSelection<'_>, options: &SplitOptions) -> Result<SplitPlan> {
    let method = choose_method(source.session.dialect, options)?;
    let explicit_key = options.key.as_deref().map(|text| SplitKey::parse(source, text, method)).transpose()?;
    if options.max_split_count == 1 {
        return Ok(SplitPlan::with_single_split());
    }

    match method {
        SplitMethod::Amp => return split_by_amp(source, options.max_split_count),
        SplitMethod::Partition if require_base_table(source, "partition")?.is_partitioned => {
            return split_by_partition(source, options.max_split_count);
        }
        SplitMethod::Partition => {
            tracing::info!("{} is not partitioned, so it is split by hash.", source.selection.source)
        }
        SplitMethod::Hash | SplitMethod::Value => {}
    }

    let Some(key) = explicit_key.or_else(|| SplitKey::choose_default(source, method)) else {
        tracing::info!(
            "{} has no default split key, so one session reads it. Specify --split-by for more sessions.",
            source.selection.source
        );
        return Ok(SplitPlan::with_single_split());
    };
    let SourceRelation::Query(query) = &source.selection.source else {
        return split_by_key(source, &key, method, options);
    };

    split_query(source, query, &key, method, options)
}

fn choose_method(dialect: SqlDialect, options: &SplitOptions) -> Result<SplitMethod> {
    let is_teradata = dialect == SqlDialect::Teradata;
    let has_boundary_query = options.boundary_query.is_some();
    let default_method = if is_teradata && !has_boundary_query { SplitMethod::Hash } else { SplitMethod::Value };
    let method = options.method.unwrap_or(default_method);

    if method != SplitMethod::Value && !is_teradata {
        return Err(Error::new_usage("--split-method hash, partition or amp requires a Teradata database")
            .with_hint("Use --split-method value."));
    }
    if method != SplitMethod::Value && has_boundary_query {
        tracing::warn!("--boundary-query has no effect unless the split method is value.");
    }
    Ok(method)
}

/// Splits `query` by substituting `$CONDITIONS` if that preserves its result, and otherwise by filtering its result.
/// Returns a single split if neither is possible.
fn split_query(
    source: &ResolvedSelection<'_>,
    query: &str,
    key: &SplitKey,
    method: SplitMethod,
    options: &SplitOptions,
) -> Result<SplitPlan> {
    if !query.contains(CONDITIONS_PLACEHOLDER) {
        return Err(Error::new_usage("splitting --query requires $CONDITIONS in its WHERE clause")
            .with_hint("Add AND $CONDITIONS, in 'single quotes' or as \\$CONDITIONS for the shell, or use -m 1."));
    }

    let is_valid_predicate =
        |predicate| source.session.describe_query(&source.build_split_query(&predicate, WideTextMode::Inline)).is_ok();
    let usable_result_column = key
        .result_column
        .clone()
        .filter(|column| is_valid_predicate(SplitPredicate::ResultCondition(format!("{column} IS NULL"))));

    let result_column = match (classify_query(query), usable_result_column) {
        // Some databases do not allow a WHERE clause to refer to the aliases in the select list.
        (QueryClass::RowByRow, Some(column))
            if !is_valid_predicate(SplitPredicate::SourceCondition(format!("{} IS NULL", key.sql))) =>
        {
            column
        }
        (QueryClass::CombinesRows(_), Some(column)) => column,
        (QueryClass::RowByRow, _) => {
            validate_conditions_placeholder(source, query)?;
            return split_by_key(source, key, method, options);
        }
        (QueryClass::CombinesRows(construct) | QueryClass::Nondeterministic(construct), _) => {
            tracing::warn!("The query has {construct}, so splitting might change its result. One session reads it.");
            return Ok(SplitPlan::with_single_split());
        }
    };

    let mut plan = split_by_key(source, &SplitKey { sql: result_column, result_column: None }, method, options)?;
    for predicate in &mut plan.predicates {
        if let SplitPredicate::SourceCondition(condition) = predicate {
            *predicate = SplitPredicate::ResultCondition(std::mem::take(condition));
        }
    }
    Ok(plan)
}

fn split_by_key(
    source: &ResolvedSelection<'_>,
    key: &SplitKey,
    method: SplitMethod,
    options: &SplitOptions,
) -> Result<SplitPlan> {
    if method == SplitMethod::Value {
        return split_by_value(source, key, options)
            .context(|| format!("cannot compute the range of the split key {}", key.sql));
    }
    Ok(split_by_hash(&key.sql, options.max_split_count))
}

fn split_by_hash(key_sql: &str, split_count: usize) -> SplitPlan {
    // NULL has the same hash as zero, and a hash bucket is never negative.
    let predicates = (0..split_count)
        .map(|index| format!("HASHBUCKET(HASHROW({key_sql})) MOD {split_count} = {index}"))
        .map(SplitPredicate::SourceCondition)
        .collect();

    SplitPlan { predicates, description: format!("hash of {key_sql}"), full_scan_count: split_count }
}

/// Fails if `query` returns a row when `$CONDITIONS` is false, since every split would return that row.
fn validate_conditions_placeholder(source: &ResolvedSelection<'_>, query: &str) -> Result<()> {
    let sql = source.add_locking_modifier(substitute_conditions(query, FALSE_CONDITION));

    if source.session.open_query(&sql)?.read_row()?.is_some() {
        return Err(Error::new_usage(
            "--query returns rows even when $CONDITIONS is false, so each split would duplicate them",
        )
        .with_hint("Write WHERE (a OR b) AND $CONDITIONS, in every branch of a UNION ALL, or use -m 1."));
    }
    Ok(())
}

/// Divides the range between the minimum and the maximum of `key` evenly.
fn split_by_value(source: &ResolvedSelection<'_>, key: &SplitKey, options: &SplitOptions) -> Result<SplitPlan> {
    let dialect = source.session.dialect;
    let scans_for_bounds = options.boundary_query.is_none();

    let boundary_sql = options.boundary_query.clone().unwrap_or_else(|| {
        let outer_key = key.result_column.as_ref().unwrap_or(&key.sql);
        source.build_select(&format!("MIN({outer_key}), MAX({outer_key})"), &SplitPredicate::All)
    });
    let mut reader = source.session.open_query(&boundary_sql).map_err(|cause| {
        let error = Error::from(cause);
        if scans_for_bounds && source.table.is_none() && error.kind() == ErrorKind::Failed {
            return error.with_hint(
                "The range is computed with the query as a derived table, which must select the key. Split by one of \
                 the query's result columns, or specify --boundary-query.",
            );
        }
        error
    })?;

    let [min_column, _] = &catalog::build_source_columns(&reader.columns, dialect)[..] else {
        return Err(Error::new_usage("--boundary-query must return two columns: the minimum and the maximum key"));
    };
    let split_points = match reader.read_row()?.as_deref() {
        Some([Some(min_key), Some(max_key)]) => {
            SplitPoints::from_range(min_key, max_key, &min_column.source_type, options.max_split_count, dialect)?
        }
        _ => SplitPoints::default(),
    };

    let predicates = ranges::build_range_predicates(&key.sql, &split_points);
    let full_scan_count = predicates.len() + usize::from(scans_for_bounds);
    Ok(SplitPlan { predicates, description: format!("ranges of {}", key.sql), full_scan_count })
}

/// Returns the source's table, or an error that names `method_name` if the source is a view or a query.
fn require_base_table<'a>(source: &'a ResolvedSelection<'_>, method_name: &str) -> Result<&'a CatalogTable> {
    source.as_base_table().ok_or_else(|| {
        Error::new_usage(format!(
            "splitting by {method_name} requires a base table; {} is not a table",
            source.selection.source
        ))
        .with_hint("Use --split-method hash with --split-by, or -m 1.")
    })
}

/// Divides the partitions into ranges with about equal row counts.
fn split_by_partition(source: &ResolvedSelection<'_>, max_split_count: usize) -> Result<SplitPlan> {
    // COUNT(*) is an INTEGER in Teradata mode, which a large partition would overflow.
    let select = source.build_select("PARTITION, SUM(CAST(1 AS BIGINT))", &SplitPredicate::All);
    let rows = source.session.query_trimmed_rows(&format!("{select} GROUP BY 1 ORDER BY 1"))?;

    let partition_row_counts: Vec<(i64, u64)> =
        rows.iter().filter_map(|row| Some((row[0].trim().parse().ok()?, row[1].trim().parse().ok()?))).collect();
    let split_points = SplitPoints::from_row_counts(&partition_row_counts, max_split_count);

    // One scan counts the rows, and the splits together perform a second scan.
    Ok(SplitPlan {
        predicates: ranges::build_range_predicates("PARTITION", &split_points),
        description: "ranges of partitions".into(),
        full_scan_count: 2,
    })
}

/// Divides the table's AMPs into groups of about equal size.
fn split_by_amp(source: &ResolvedSelection<'_>, max_split_count: usize) -> Result<SplitPlan> {
    let table = require_base_table(source, "AMP")?;
    let amps = catalog::list_amps(source.session, &table.name)?;
    if amps.is_empty() {
        return Err(Error::new_failed(format!("DBC.TableSizeV lists no AMP for {}", table.name))
            .with_hint("Use --split-method hash."));
    }

    let split_count = max_split_count.min(amps.len());
    let get_first_amp_index = |split_index: usize| amps.len() * split_index / split_count;
    let predicates = (0..split_count)
        .map(|index| SplitPredicate::Amps(amps[get_first_amp_index(index)..get_first_amp_index(index + 1)].into()))
        .collect();

    Ok(SplitPlan { predicates, description: format!("groups of its {} AMPs", amps.len()), full_scan_count: 1 })
}
