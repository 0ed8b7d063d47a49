//! Opens a database session and runs statements and transactions in it.

use secrecy::ExposeSecret;
use tdferry_core::{CancellationToken, Context, Error, Result};

use crate::{
    connect::ConnectionConfig,
    dialect::SqlDialect,
    error::{DriverError, SINGLE_AMP_SELECT_CODE},
    odbc::{ColumnMetadata, OdbcConnection, OdbcResult, Statement, TransactionEnd},
    text_rows::TextRowReader,
};

/// Characters that are one, two and three bytes long in UTF-8.
pub(crate) const UNICODE_TEST_TEXT: &str = "aé中";

/// A logged-on database session.
pub struct Session {
    connection: OdbcConnection,
    /// The dialect of the database, as detected at logon.
    pub dialect: SqlDialect,
    /// The driver runs a SELECT through FastExport, provided that the SELECT is prepared first.
    uses_fastexport: bool,
}

/// The result of an arbitrary statement.
pub enum StatementResult<'s> {
    /// The statement returned a result set.
    Rows(TextRowReader<'s>),
    /// The statement returned no result set, and affected this many rows.
    AffectedRowCount(u64),
}

impl Session {
    /// Logs on, detects the dialect and configures the session. `cancellation` interrupts the session's statements.
    pub fn open(config: &ConnectionConfig, cancellation: &CancellationToken) -> Result<Self> {
        let expected_dialect = config.infer_dialect();
        let mut connection = open_connection(config, expected_dialect, cancellation)?;

        let dialect = match SqlDialect::from_product_name(&connection.get_product_name()?) {
            Some(dialect) => dialect,
            None => SqlDialect::Ansi { quote: connection.get_identifier_quote()? },
        };

        // Dialect-specific driver settings can only be set at logon.
        if expected_dialect != Some(dialect) && !matches!(dialect, SqlDialect::Ansi { .. }) {
            drop(connection);
            connection = open_connection(config, Some(dialect), cancellation)?;
        }
        connection.allows_data_in_blocks = dialect == SqlDialect::Postgres;

        let session = Self { connection, dialect, uses_fastexport: config.requests_protocol("FastExport") };
        if dialect == SqlDialect::Teradata {
            session.configure_teradata(config).context(|| "cannot configure the Teradata session")?;
        }
        if dialect == SqlDialect::Postgres
            && let Some(run_label) = &config.run_label
        {
            let application_name = dialect.quote_literal(&format!("tdferry {run_label}"));
            session.run_sql(&format!("SET application_name = {application_name}"))?;
        }
        Ok(session)
    }

    fn configure_teradata(&self, config: &ConnectionConfig) -> Result<()> {
        let query_band = self.dialect.quote_literal(&config.format_query_band());
        self.run_sql(&format!("SET QUERY_BAND = {query_band} FOR SESSION"))?;

        // Releases before 16.0 support neither this statement nor pass-through characters.
        if let Err(error) = self.run_sql("SET SESSION CHARACTER SET UNICODE PASS THROUGH ON")
            && !error.is_syntax_error()
        {
            return Err(error.into());
        }

        let received_text = self.query_value(&format!("SELECT {}", self.dialect.quote_literal(UNICODE_TEST_TEXT)))?;
        if received_text.as_deref() != Some(UNICODE_TEST_TEXT) {
            return Err(Error::new_failed("the ODBC driver corrupts non-ASCII text in a round trip")
                .with_hint("Check that LD_LIBRARY_PATH does not list Teradata's libodbc.so before unixODBC's."));
        }
        Ok(())
    }

    /// Runs any statement and commits it.
    pub fn execute_statement(&self, sql: &str) -> Result<StatementResult<'_>> {
        let mut statement = self.run_sql(sql)?;
        let columns = statement.describe_columns()?;

        if columns.is_empty() {
            return Ok(StatementResult::AffectedRowCount(statement.get_affected_row_count()?));
        }
        Ok(StatementResult::Rows(TextRowReader::new(statement, columns)?))
    }

    /// Returns the token that interrupts this session's statements.
    pub(crate) fn cancellation(&self) -> &CancellationToken {
        &self.connection.cancellation
    }

    /// Allocates a statement handle. Fails once the session has been cancelled.
    pub(crate) fn allocate_statement(&self) -> OdbcResult<Statement<'_>> {
        self.cancellation().check_cancelled().map_err(|error| DriverError::from_message(error.message()))?;

        self.connection.allocate_statement()
    }

    /// Logs and executes `sql`, and returns the statement that contains its result.
    pub(crate) fn run_sql(&self, sql: &str) -> OdbcResult<Statement<'_>> {
        tracing::debug!("{sql}");

        let mut statement = self.allocate_statement()?;
        statement.execute(sql)?;
        Ok(statement)
    }

    /// Executes `sql`, and returns the number of rows that it inserted, updated or deleted.
    pub(crate) fn run_update(&self, sql: &str) -> OdbcResult<u64> {
        self.run_sql(sql)?.get_affected_row_count()
    }

    /// Executes `sql`, and ignores a missing-table error.
    pub(crate) fn run_if_table_exists(&self, sql: &str) -> OdbcResult<()> {
        match self.run_sql(sql) {
            Err(error) if !error.is_missing_table() => Err(error),
            _ => Ok(()),
        }
    }

    /// Executes the bulk SELECT `sql`, through FastExport if the connection requests it.
    pub(crate) fn run_bulk_query(&self, sql: &str) -> OdbcResult<Statement<'_>> {
        if !self.uses_fastexport {
            return self.run_sql(sql);
        }
        tracing::debug!("{sql}");

        let mut statement = self.allocate_statement()?;
        match statement.prepare_and_execute(sql) {
            Ok(()) => Ok(statement),
            Err(error) if error.code == SINGLE_AMP_SELECT_CODE => self.run_sql(sql),
            Err(error) => Err(error),
        }
    }

    /// Returns the result columns of `sql` without executing it.
    pub(crate) fn describe_query(&self, sql: &str) -> OdbcResult<Vec<ColumnMetadata>> {
        tracing::debug!("Describing {sql}");

        let mut statement = self.allocate_statement()?;
        statement.prepare(sql)?;
        statement.describe_columns()
    }

    /// Executes `sql`, and returns a reader of its rows as text.
    pub(crate) fn open_query(&self, sql: &str) -> OdbcResult<TextRowReader<'_>> {
        TextRowReader::from_statement(self.run_sql(sql)?)
    }

    /// Returns all rows of `sql`, with NULL as an empty string and without trailing whitespace.
    pub(crate) fn query_trimmed_rows(&self, sql: &str) -> OdbcResult<Vec<Vec<String>>> {
        self.open_query(sql)?.into_trimmed_rows()
    }

    /// Returns the first value of the first row of `sql`, or `None` if that is NULL or there is no row.
    pub(crate) fn query_value(&self, sql: &str) -> OdbcResult<Option<String>> {
        let first_row = self.open_query(sql)?.read_row()?;

        Ok(first_row.and_then(|row| row.into_iter().next().flatten()))
    }

    /// Returns the first value of the first row of `sql`, which must be an integer.
    pub(crate) fn query_integer(&self, sql: &str) -> OdbcResult<i64> {
        let integer = self.query_value(sql)?.and_then(|text| text.trim().parse().ok());

        integer.ok_or_else(|| DriverError::from_message(format!("{sql} did not return an integer")))
    }

    /// Disables autocommit until [`Self::end_transaction`] succeeds.
    pub(crate) fn begin_transaction(&self) -> OdbcResult<()> {
        self.connection.set_autocommit(false)
    }

    /// Commits or rolls back the transaction, and enables autocommit again.
    pub(crate) fn end_transaction(&self, transaction_end: TransactionEnd) -> OdbcResult<()> {
        // Autocommit stays disabled after a failure: after a failed rollback, it would commit the pending changes.
        self.connection.end_transaction(transaction_end)?;
        self.connection.set_autocommit(true)
    }
}

/// Logs on with the driver settings that `dialect` needs.
fn open_connection(
    config: &ConnectionConfig,
    dialect: Option<SqlDialect>,
    cancellation: &CancellationToken,
) -> Result<OdbcConnection> {
    cancellation.check_cancelled()?;
    let connection_string = config.build_connection_string(dialect)?;

    OdbcConnection::open(connection_string.expose_secret(), cancellation)
        .map_err(redact_password)
        .context(|| format!("cannot connect to {config}"))
}

/// Removes the password from the message. Some drivers quote a connection string that they could not parse.
fn redact_password(mut error: DriverError) -> DriverError {
    if let Some(start) = error.message.to_ascii_uppercase().find("PWD=") {
        error.message.replace_range(start.., "PWD=...");
    }
    error
}
