//! The work tables of a load by TPT: two error tables and a restart log, named after the staging table.

use tdferry_core::{Context, Error, Result};

use super::{
    sql_fragments::{LINE_COLUMN, SPLIT_COLUMN},
    staging::StagingTable,
};
use crate::{internal_tables::TPT_WORK_TABLE_SUFFIXES, odbc::OdbcResult, session::Session, table_name::TableName};

/// The quoted names that a TPT load uses.
pub struct TptLoadNames {
    /// The staging table.
    pub table: String,
    /// The columns to load. The split and line columns are first, so that a truncated error record retains them.
    pub columns: Vec<String>,
    /// The tables for conversion errors and for uniqueness violations.
    pub error_tables: [String; 2],
    /// The restart log.
    pub log_table: String,
}

/// A row of an error table.
pub struct TptErrorRow {
    /// Teradata's error code.
    pub code: String,
    /// The rejected record, without its length prefix.
    pub record: Vec<u8>,
}

impl StagingTable {
    /// Returns the quoted names that a TPT load into this table uses.
    pub fn build_tpt_names(&self) -> TptLoadNames {
        let dialect = self.get_dialect();
        let quote_work_table =
            |suffix| TableName { table: format!("{}{suffix}", self.name.table), ..self.name.clone() }.to_sql(dialect);
        let [error_tables @ .., log_table] = TPT_WORK_TABLE_SUFFIXES.map(quote_work_table);

        let data_columns = self.columns.iter().map(|column| column.name.as_str());
        let columns = [SPLIT_COLUMN, LINE_COLUMN]
            .into_iter()
            .chain(data_columns)
            .map(|name| dialect.quote_identifier(name))
            .collect();

        TptLoadNames { table: self.quote_name(), columns, error_tables, log_table }
    }

    /// Returns the rows of the first error table, and appends them to `archive_table` if it is `Some`.
    ///
    /// `is_stream` is true after a load by the Stream operator, whose error table has different columns.
    pub fn read_tpt_error_rows(
        &self,
        session: &Session,
        is_stream: bool,
        archive_table: Option<&TableName>,
    ) -> Result<Vec<TptErrorRow>> {
        let [table, _] = self.build_tpt_names().error_tables;
        let record_column = if is_stream { "HostData" } else { "DataParcel" };

        // An aborted load still blocks every lock on the table except an ACCESS lock.
        let sql = format!("LOCKING TABLE {table} FOR ACCESS SELECT ErrorCode, {record_column} FROM {table}");
        let rows = match session.open_query(&sql) {
            Err(error) if error.is_missing_table() => return Ok(Vec::new()),
            reader => reader?.into_trimmed_rows()?,
        };

        if let Some(archive_table) = archive_table
            && !rows.is_empty()
        {
            self.archive_error_rows(session, &table, archive_table)
                .context(|| format!("cannot copy TPT's error rows to {archive_table}"))?;
        }

        let parse_row =
            |row: &Vec<String>| Some(TptErrorRow { code: row[0].trim().into(), record: decode_hex(&row[1])? });
        let error_rows: Option<_> = rows.iter().map(parse_row).collect();
        error_rows.ok_or_else(|| Error::new_failed(format!("cannot read the records in {table}")))
    }

    /// Appends the rows of `error_table` to `archive_table`, which is created if it is missing.
    fn archive_error_rows(&self, session: &Session, error_table: &str, archive_table: &TableName) -> OdbcResult<()> {
        let database = archive_table.database.clone().or_else(|| self.name.database.clone());
        let archive_name = TableName { database, ..archive_table.clone() }.to_sql(self.get_dialect());
        let query = format!("SELECT * FROM {error_table}");
        let insert_sql = format!("LOCKING TABLE {error_table} FOR ACCESS INSERT INTO {archive_name} {query}");

        let Err(error) = session.run_sql(&insert_sql) else { return Ok(()) };
        if !error.is_missing_table() {
            return Err(error);
        }

        session.run_sql(&format!("CREATE MULTISET TABLE {archive_name} AS ({query}) WITH NO DATA NO PRIMARY INDEX"))?;
        session.run_sql(&insert_sql)?;
        Ok(())
    }

    /// Drops TPT's error tables and restart log, if they exist.
    pub fn drop_work_tables(&self, session: &Session) -> Result<()> {
        let TptLoadNames { error_tables, log_table, .. } = self.build_tpt_names();

        for table in error_tables.into_iter().chain([log_table]) {
            session.run_if_table_exists(&format!("DROP TABLE {table}"))?;
        }
        Ok(())
    }
}

fn decode_hex(text: &str) -> Option<Vec<u8>> {
    text.as_bytes().chunks(2).map(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()).collect()
}
