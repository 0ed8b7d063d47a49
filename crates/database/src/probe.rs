//! Tests the assumptions that tdferry makes about a database. Each probe drops the tables that it creates.

use std::slice;

use arrow_array::{Array, ArrayRef, Int64Array};
use tdferry_core::{Column, Error, Result, SourceColumn, SourceType, convert::ColumnBuilder, render::ColumnView};

use crate::{
    batches::{FetchLimits, FetchResult},
    catalog::{self, CatalogTable, TargetColumn, TargetTable},
    connect::resolve_teradata_driver,
    dialect::{SqlDialect, WideTextMode},
    load::{Inserter, StagingKind, StagingTable},
    odbc,
    selection::{COUNT_ROWS_SQL, ResolvedSelection, SourceRelation, SourceSelection, SplitPredicate},
    session::{Session, UNICODE_TEST_TEXT},
    split::{self, SplitMethod, SplitOptions},
    table_name::TableName,
};

const SCRATCH_TABLE: &str = "tdferry_doctor";
const REQUIRED_DICTIONARY_VIEWS: [&str; 5] = ["TablesV", "ColumnsV", "IndicesV", "TableSizeV", "SessionInfoV"];
const LOB_TYPE_PREFIXES: [&str; 4] = ["CLOB", "BLOB", "JSON", "XML"];
const PROBE_SPLIT_COUNT: usize = 3;
const PROBE_FETCH_LIMITS: FetchLimits =
    FetchLimits { buffer_bytes: 1 << 20, batch_bytes: 1 << 20, max_value_bytes: 1 << 20 };

const MAX_DECIMAL_TEXT: &str = "99999999999999999999999999999999999999";
/// The value of each binary sample, whose text is `00 ff 0a`.
const BINARY_SAMPLE: [u8; 3] = [0, 0xff, 0x0a];

/// SQL types, each with a sample value in the format of an import to text.
const COMMON_TYPE_SAMPLES: [(&str, &str); 8] = [
    ("SMALLINT", "-32768"),
    ("INTEGER", "2147483647"),
    ("BIGINT", "-9223372036854775808"),
    ("DOUBLE PRECISION", "0.30000000000000004"),
    ("DECIMAL(38,0)", MAX_DECIMAL_TEXT),
    ("DECIMAL(9,2)", "-0.05"),
    ("DATE", "0001-01-01"),
    ("TIMESTAMP(6)", "9999-12-31 23:59:59.999999"),
];
const TERADATA_TYPE_SAMPLES: [(&str, &str); 17] = [
    ("BYTEINT", "-128"),
    ("NUMBER", MAX_DECIMAL_TEXT),
    ("CHAR(3) CHARACTER SET LATIN", "é  "),
    ("CHAR(3) CHARACTER SET UNICODE", "中  "),
    ("VARCHAR(9) CHARACTER SET UNICODE", "é中😀 "),
    ("CLOB CHARACTER SET UNICODE", "é中\n"),
    ("VARBYTE(3)", "00 ff 0a"),
    ("BLOB", "00 ff 0a"),
    ("TIME(6)", "23:59:59.999999"),
    ("TIME(0) WITH TIME ZONE", "01:02:03+05:30"),
    ("TIMESTAMP(3) WITH TIME ZONE", "2027-01-02 03:04:05.678-08:00"),
    ("INTERVAL YEAR(4) TO MONTH", "-2-11"),
    ("INTERVAL DAY(4) TO SECOND(6)", "5 03:04:05.000001"),
    ("PERIOD(DATE)", "('2027-01-01', '2027-01-02')"),
    ("PERIOD(TIMESTAMP(0))", "('2027-01-01 00:00:00', '2027-01-02 00:00:00')"),
    ("JSON(99) CHARACTER SET UNICODE", "{\"a\":\"é\"}"),
    ("XML", "<a>b</a>"),
];
const POSTGRES_TYPE_SAMPLES: [(&str, &str); 5] = [
    ("BOOLEAN", "true"),
    ("NUMERIC", MAX_DECIMAL_TEXT),
    ("TEXT", "é中😀 \n"),
    ("BYTEA", "00 ff 0a"),
    ("TIME(6)", "23:59:59.999999"),
];

/// Returns the names of the drivers that are registered with the driver manager.
pub fn list_drivers() -> Result<Vec<String>> {
    Ok(odbc::list_installed_drivers()?)
}

/// Fails unless a Teradata ODBC driver is installed, or the environment selects a driver.
pub fn check_teradata_driver() -> Result<()> {
    resolve_teradata_driver(None)?;
    Ok(())
}

/// Returns the sample value `text` as the single-row array that an export would insert into `column`.
fn build_sample_array(column: &TargetColumn, text: &str) -> ArrayRef {
    let text_column = Column::new("", SourceType::LongText(String::new()));
    let mut builder = ColumnBuilder::new(0, &Column { hive_type: column.get_batch_type(), ..text_column });

    match column.source_type {
        SourceType::Bytes(_) | SourceType::Blob => builder.push_binary([Some(&BINARY_SAMPLE[..])].into_iter()),
        _ => builder.push_text([Some(text.as_bytes())].into_iter()),
    }
    builder.finish_array(&mut Vec::new())
}

/// An empty staging table with a column of each type except the LOBs, and a row to insert into it.
pub struct SampleTable {
    /// The table.
    pub staging: StagingTable,
    /// The sample row, as one array for each column.
    pub arrays: Vec<ArrayRef>,
    /// The sample row in the text import format.
    pub formatted_values: Vec<&'static str>,
}

impl SampleTable {
    /// Looks up the table `name`, which has two tracking columns and then one column for each of `formatted_values`.
    fn from_catalog(session: &Session, name: &str, formatted_values: Vec<&'static str>) -> Result<Self> {
        const TRACKING_COLUMN_COUNT: usize = 2;

        let target = TargetTable::from_catalog(session, &TableName { database: None, table: name.into() })?;
        let columns = target.columns[TRACKING_COLUMN_COUNT..].to_vec();
        let arrays =
            columns.iter().zip(&formatted_values).map(|(column, text)| build_sample_array(column, text)).collect();

        let staging = StagingTable {
            name: target.name.clone(),
            kind: StagingKind::Managed,
            target,
            columns,
            is_kept: false,
            has_concurrent_attempts: false,
            run_history: None,
        };
        Ok(Self { staging, arrays, formatted_values })
    }
}

impl Session {
    /// Creates the sample table `name`, calls `action` and drops the table. The table is permanent, so it is visible to
    /// other sessions.
    pub fn with_sample_table(&self, name: &str, action: impl FnOnce(&SampleTable)) -> Result<()> {
        let mut samples = self.list_type_samples();
        samples.retain(|(sql_type, _)| !LOB_TYPE_PREFIXES.iter().any(|prefix| sql_type.starts_with(prefix)));

        let table = self.dialect.quote_identifier(name);
        let columns: String =
            samples.iter().enumerate().map(|(index, (sql_type, _))| format!(", v{index} {sql_type}")).collect();
        self.run_sql(&format!(
            "CREATE MULTISET TABLE {table} (tdferry_split INTEGER, tdferry_line BIGINT{columns}) NO PRIMARY INDEX"
        ))?;

        let formatted_values = samples.iter().map(|&(_, text)| text).collect();
        let result = SampleTable::from_catalog(self, name, formatted_values).and_then(|sample_table| {
            action(&sample_table);
            sample_table.staging.drop_work_tables(self)
        });

        self.run_sql(&format!("DROP TABLE {table}"))?;
        result
    }

    /// Checks that non-ASCII text is unchanged by a round trip to the database.
    pub fn probe_unicode(&self) -> Result<()> {
        let sql = format!("SELECT {}", self.dialect.quote_literal(UNICODE_TEST_TEXT));
        let received_text = self.query_value(&sql)?.unwrap_or_default();

        if received_text != UNICODE_TEST_TEXT {
            return Err(Error::new_failed(format!("sent {UNICODE_TEST_TEXT:?}, received {received_text:?}"))
                .with_hint("Use the Unicode driver, with a UTF-8 database and locale."));
        }
        Ok(())
    }

    /// Checks that the catalog is readable. Returns the number of tables and views in the default database.
    pub fn probe_catalog(&self) -> Result<usize> {
        if self.dialect == SqlDialect::Teradata {
            for view in REQUIRED_DICTIONARY_VIEWS {
                if let Err(error) = catalog::query_dictionary(self, "1", view, "WHERE 1 = 0") {
                    return Err(Error::from(error).with_hint(format!("Request SELECT on DBC.{view} or DBC.{view}X.")));
                }
            }
        }
        Ok(catalog::list_tables(self, None)?.len())
    }

    /// Returns each SQL type of the dialect with the text of a sample value.
    pub fn list_type_samples(&self) -> Vec<(&'static str, &'static str)> {
        const INTEGER_TYPE_COUNT: usize = 3;

        match self.dialect {
            SqlDialect::Teradata => [&COMMON_TYPE_SAMPLES[..], &TERADATA_TYPE_SAMPLES].concat(),
            SqlDialect::Postgres => [&COMMON_TYPE_SAMPLES[..], &POSTGRES_TYPE_SAMPLES].concat(),
            SqlDialect::Ansi { .. } => COMMON_TYPE_SAMPLES[..INTEGER_TYPE_COUNT].into(),
        }
    }

    /// Creates a temporary table with one column, calls `action` and drops the table. Only Teradata uses `index_clause`.
    fn with_scratch_table<T>(
        &self,
        column_definition: &str,
        index_clause: &str,
        action: impl FnOnce(CatalogTable) -> Result<T>,
    ) -> Result<T> {
        let definition = format!("TABLE {SCRATCH_TABLE} ({column_definition})");
        let create_sql = match self.dialect {
            SqlDialect::Teradata => {
                format!("CREATE MULTISET VOLATILE {definition} {index_clause} ON COMMIT PRESERVE ROWS")
            }
            _ => format!("CREATE TEMPORARY {definition}"),
        };
        self.run_sql(&create_sql)?;

        let result = self.describe_scratch_table(index_clause).and_then(action);

        self.run_sql(&format!("DROP TABLE {SCRATCH_TABLE}"))?;
        result
    }

    fn describe_scratch_table(&self, index_clause: &str) -> Result<CatalogTable> {
        let metadata = self.describe_query(&format!("SELECT * FROM {SCRATCH_TABLE}"))?;
        let columns = catalog::build_source_columns(&metadata, self.dialect);

        Ok(CatalogTable {
            name: TableName { database: None, table: SCRATCH_TABLE.into() },
            key_columns: vec![columns[0].name.clone()],
            columns,
            is_view: false,
            is_partitioned: index_clause.contains("PARTITION"),
        })
    }

    /// Checks that `text` is unchanged after an export to a column of `type_name` and an import of a query.
    pub fn probe_type(&self, type_name: &str, text: &str) -> Result<()> {
        let received_text = self.with_scratch_table(&format!("v {type_name}"), "NO PRIMARY INDEX", |table| {
            let column = &table.columns[0];
            let target_column = TargetColumn::new(column.name.clone(), column.source_type.clone());
            let array = build_sample_array(&target_column, text);

            let mut inserter = Inserter::prepare_insert(self, &table.name, &[target_column], None)?;
            let lines = Int64Array::from(vec![1]);
            inserter.insert_rows(&[array], &lines, &mut |row_error| Err(Error::new_failed(row_error.message)))?;

            self.fetch_scratch_value(column)
        })?;

        if received_text.as_deref() != Some(text) {
            let received_text = received_text.as_deref().unwrap_or("NULL");
            return Err(Error::new_failed(format!("sent {text:?}, received {received_text:?}")));
        }
        Ok(())
    }

    /// Returns the text of `source_column` in the first row of the scratch table, or `None` if there is no value.
    fn fetch_scratch_value(&self, source_column: &SourceColumn) -> Result<Option<String>> {
        let select_item = self.dialect.build_select_item(source_column, WideTextMode::Inline);
        let sql = format!("SELECT {select_item} FROM {SCRATCH_TABLE}");
        let column = Column::from(source_column.clone());

        let mut reader = self.open_batch_reader(&sql, false, slice::from_ref(&column), PROBE_FETCH_LIMITS)?;
        let FetchResult::Rows(batch, _) = reader.fetch_batch()? else { return Ok(None) };

        let array = batch.column(0);
        Ok(array.is_valid(0).then(|| ColumnView::new(array, column.hive_type).format_value(0)))
    }

    /// Checks that the row counts of the splits of `table`, or of a scratch table, sum to its row count.
    ///
    /// Returns the number of splits.
    pub fn probe_split(&self, method: SplitMethod, table: Option<&TableName>) -> Result<usize> {
        let select_table =
            |name: &TableName| SourceSelection::from_source(SourceRelation::Table { name: name.clone(), filter: None });

        if let Some(name) = table {
            return verify_split_row_counts(&select_table(name).resolve_source(self)?, method);
        }

        let index_clause = "PRIMARY INDEX (k) PARTITION BY RANGE_N(k BETWEEN 0 AND 99 EACH 10, NO RANGE OR UNKNOWN)";
        self.with_scratch_table("k INTEGER", index_clause, |table| {
            for value in ["NULL", "-7", "0", "1", "15", "15", "42", "99", "1000"] {
                self.run_sql(&format!("INSERT INTO {SCRATCH_TABLE} VALUES ({value})"))?;
            }

            let selection = select_table(&table.name);
            let source = ResolvedSelection {
                session: self,
                selection: &selection,
                all_columns: table.columns.clone(),
                selected_columns: table.columns.clone(),
                table: Some(table),
            };
            verify_split_row_counts(&source, method)
        })
    }
}

/// Splits `source` by `method` and compares the row counts. Returns the number of splits.
fn verify_split_row_counts(source: &ResolvedSelection<'_>, method: SplitMethod) -> Result<usize> {
    let options =
        SplitOptions { max_split_count: PROBE_SPLIT_COUNT, method: Some(method), key: None, boundary_query: None };
    let predicates = split::plan_splits(source, &options)?.predicates;

    let count_rows = |predicate| source.session.query_integer(&source.build_select(COUNT_ROWS_SQL, predicate));
    let split_row_count = predicates.iter().map(count_rows).sum::<Result<i64, _>>()?;
    let table_row_count = count_rows(&SplitPredicate::All)?;

    if split_row_count != table_row_count {
        return Err(Error::new_failed(format!(
            "the splits have {split_row_count} rows in total, but the table has {table_row_count}"
        )));
    }
    Ok(predicates.len())
}
