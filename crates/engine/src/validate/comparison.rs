//! Computes the same aggregates in the database and over the files, concurrently, and compares the results.

use std::{panic, thread};

use arrow_array::{ArrayRef, BooleanArray};
use tdferry_core::{
    CancellationToken, Column, Error, ErrorKind, HiveType, Result, SourceType, threads::map_in_parallel,
};
use tdferry_database::{
    SourceSelection, SqlDialect, TargetColumn,
    aggregates::{self, AggregateFunction, ColumnAggregate, ValueMetric},
};
use tdferry_table::scan::TableScan;

use super::totals::{MetricTotals, describe_aggregate};
use crate::{
    execution::LazySession,
    limits::ResourceLimits,
    mapping::{InputOptions, StrictReader, get_nearest_source_type},
    report::ValidationReport,
    row_hash::boundary::WatermarkMatcher,
};

const MAX_LISTED_DIFFERENCES: usize = 40;

/// A comparison of the rows of a selection with the rows of files.
pub(crate) struct SourceComparison<'a> {
    /// The rows in the database.
    pub selection: &'a SourceSelection,
    /// The compared columns, with the Hive types that they have in the files.
    pub columns: &'a [Column],
    /// The files.
    pub inputs: &'a TableScan,
    /// The options for parsing the files.
    pub input_options: &'a InputOptions,
    /// The limits on threads, memory and retries.
    pub limits: &'a ResourceLimits,
    /// Matches the rows of the files that `selection` excludes.
    pub excluded_rows: Option<WatermarkMatcher<'a>>,
}

/// The column types and the aggregates of a comparison.
struct ComparisonPlan {
    dialect: SqlDialect,
    /// For each column, the type to which the values in the files are converted.
    read_types: Vec<SourceType>,
    /// The aggregates of all columns, ordered by column.
    aggregates: Vec<PlannedAggregate>,
}

#[derive(Clone, Copy)]
struct PlannedAggregate {
    column_index: usize,
    aggregate: ColumnAggregate,
}

/// The results for one or more files.
struct FileTotals {
    row_count: u64,
    /// One entry for each of `ComparisonPlan::aggregates`.
    metric_totals: Vec<MetricTotals>,
}

impl SourceComparison<'_> {
    /// Runs the comparison. If the source and the files differ, the error lists the differences.
    pub fn run_comparison(
        &self,
        session: &mut LazySession,
        cancellation: &CancellationToken,
    ) -> Result<ValidationReport> {
        let max_retries = self.limits.max_retries;
        let dialect = session.run_with_retries(max_retries, |session| Ok(session.dialect))?;
        let plan = self.build_plan(dialect);
        let named_aggregates: Vec<_> = plan
            .aggregates
            .iter()
            .map(|planned| (self.columns[planned.column_index].source.name.as_str(), planned.aggregate))
            .collect();

        let (database_result, file_result) = thread::scope(|scope| {
            let file_thread = scope.spawn(|| self.aggregate_files(&plan, cancellation));
            let database_result = session
                .run_with_retries(max_retries, |session| self.selection.query_aggregates(session, &named_aggregates));

            (database_result, file_thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
        });
        let (database_row_count, database_values) = database_result?;
        let file_totals = file_result?;

        let differences = self.list_differences(&plan, database_row_count, &database_values, &file_totals);
        if !differences.is_empty() {
            return Err(self.build_difference_error(differences));
        }
        Ok(ValidationReport {
            rows: file_totals.row_count,
            columns: self.columns.len(),
            measures: plan.aggregates.len(),
        })
    }

    /// Selects the aggregates. For a column whose values the import transformed, only NULLs are counted.
    fn build_plan(&self, dialect: SqlDialect) -> ComparisonPlan {
        let mut plan = ComparisonPlan { dialect, read_types: Vec::new(), aggregates: Vec::new() };

        for (column_index, column) in self.columns.iter().enumerate() {
            let source_type = &column.source.source_type;
            let is_padded = matches!(column.hive_type, HiveType::Char(_));
            let mut aggregates = aggregates::choose_aggregates(source_type, is_padded, dialect);

            let has_value_aggregates = aggregates.len() > 1;
            if has_value_aggregates && !self.has_changed_values(column) {
                plan.read_types.push(get_nearest_source_type(source_type.to_default_hive_type()));
            } else {
                plan.read_types.push(get_nearest_source_type(column.hive_type));
                aggregates = vec![(ValueMetric::NullIndicator, AggregateFunction::Sum)];
            }
            plan.aggregates
                .extend(aggregates.into_iter().map(|aggregate| PlannedAggregate { column_index, aggregate }));
        }
        plan
    }

    /// Returns true if the import reformatted, parsed or rounded the values of `column`, or replaced delimiters.
    fn has_changed_values(&self, column: &Column) -> bool {
        let source_type = &column.source.source_type;
        let is_text_by_default = source_type.to_default_hive_type().is_text();
        let is_parsed = is_text_by_default && !column.hive_type.is_text() && *source_type != SourceType::Number;

        column.reformatter.is_some()
            || is_parsed
            || source_type.is_rounded_by(column.hive_type)
            || (is_text_by_default && self.has_replaced_delimiters())
    }

    fn has_replaced_delimiters(&self) -> bool {
        self.inputs
            .files
            .iter()
            .filter_map(|file| file.schema.as_ref()?.layout.get_dialect())
            .any(|text_dialect| text_dialect.delimiter_replacement.is_some())
    }

    /// Reads all files, and computes the aggregates of `plan`.
    fn aggregate_files(&self, plan: &ComparisonPlan, cancellation: &CancellationToken) -> Result<FileTotals> {
        let column_names = self.columns.iter().map(|column| column.name.clone());
        let reader = StrictReader::new(
            &self.selection.source.to_string(),
            column_names.zip(plan.read_types.iter().cloned()),
            self.input_options.clone(),
            self.limits,
        );
        let batch_types: Vec<_> = plan
            .read_types
            .iter()
            .map(|read_type| TargetColumn::new(String::new(), read_type.clone()).get_batch_type())
            .collect();

        let totals_by_file = map_in_parallel(&self.inputs.files, self.limits.mapper_count, |_, file| {
            let mut totals = FileTotals::new(plan);
            reader.read_file(file, &self.inputs.partition_keys, reader.column_indices(), &mut |arrays| {
                totals.add_batch(plan, &self.remove_excluded_rows(arrays)?, &batch_types);
                cancellation.check_cancelled()
            })?;
            Ok(totals)
        })?;

        Ok(totals_by_file.into_iter().fold(FileTotals::new(plan), FileTotals::combine_totals))
    }

    fn remove_excluded_rows(&self, arrays: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
        let Some(matcher) = &self.excluded_rows else {
            return Ok(arrays);
        };
        let is_excluded = matcher.match_values(&arrays[matcher.column_index]);
        let is_retained: Vec<_> = is_excluded.into_iter().map(|is_excluded| !is_excluded).collect();
        let mask = BooleanArray::from(is_retained);

        arrays
            .iter()
            .map(|array| arrow_select::filter::filter(array, &mask))
            .collect::<Result<_, _>>()
            .map_err(|error| Error::from_source(ErrorKind::Failed, error))
    }

    /// Returns one line for the row count and for each aggregate on which the database and the files differ.
    fn list_differences(
        &self,
        plan: &ComparisonPlan,
        database_row_count: u64,
        database_values: &[Option<String>],
        file_totals: &FileTotals,
    ) -> Vec<String> {
        let mut differences = Vec::new();
        if file_totals.row_count != database_row_count {
            differences
                .push(format!("rows: {database_row_count} in the database, {} in the files", file_totals.row_count));
        }

        let results = file_totals.metric_totals.iter().zip(database_values);
        for (planned, (totals, database_value)) in plan.aggregates.iter().zip(results) {
            let column = &self.columns[planned.column_index].source;
            let database_value = database_value.as_deref();

            if let Some(file_value) = totals.find_difference(planned.aggregate, &column.source_type, database_value) {
                differences.push(format!(
                    "{}, {}: {} in the database, {file_value} in the files",
                    column.name,
                    describe_aggregate(planned.aggregate),
                    database_value.map_or("none", str::trim)
                ));
            }
        }
        differences
    }

    fn build_difference_error(&self, mut differences: Vec<String>) -> Error {
        if differences.len() > MAX_LISTED_DIFFERENCES {
            let omitted_count = differences.len() - MAX_LISTED_DIFFERENCES;
            differences.truncate(MAX_LISTED_DIFFERENCES);
            differences.push(format!("and {omitted_count} more"));
        }

        let list = differences.join("\n    ");
        Error::new_failed(format!("{} and {} differ:\n    {list}", self.selection.source, self.inputs.name))
            .with_hint("If the source changed in the meantime, retry while no session writes to the source.")
    }
}

impl FileTotals {
    fn new(plan: &ComparisonPlan) -> Self {
        Self { row_count: 0, metric_totals: vec![MetricTotals::EMPTY; plan.aggregates.len()] }
    }

    /// Adds the rows of `arrays`, whose types are `batch_types`.
    fn add_batch(&mut self, plan: &ComparisonPlan, arrays: &[ArrayRef], batch_types: &[HiveType]) {
        self.row_count += arrays[0].len() as u64;

        // The sum, the minimum and the maximum of one metric are consecutive, and share one pass over the array.
        let mut computed_metric = None;
        let mut batch_totals = MetricTotals::EMPTY;
        for (planned, totals) in plan.aggregates.iter().zip(&mut self.metric_totals) {
            let PlannedAggregate { column_index, aggregate: (metric, _) } = *planned;

            if computed_metric != Some((column_index, metric)) {
                computed_metric = Some((column_index, metric));
                batch_totals =
                    MetricTotals::from_array(&arrays[column_index], batch_types[column_index], metric, plan.dialect);
            }
            *totals = totals.combine_totals(batch_totals);
        }
    }

    fn combine_totals(mut self, other: Self) -> Self {
        self.row_count += other.row_count;
        for (totals, other_totals) in self.metric_totals.iter_mut().zip(other.metric_totals) {
            *totals = totals.combine_totals(other_totals);
        }
        self
    }
}
