//! Sessions: logon, the execution of requests, and transactions.

use std::{
    collections::HashMap,
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use rusqlite::{Connection, params_from_iter, types::Value};

use crate::{
    arrow::{ArrowScan, ArrowTableCache, ScanPlan},
    catalog::{CREATE_CATALOG_SQL, Column},
    context::SessionContext,
    counting_table::RowCounter,
    cursor::{Cursor, RowSource, Spool},
    error::{Diagnostic, Result, code},
    faults::{self, InjectionPoint, NEVER_CANCELLED},
    functions::register_functions,
    request_log,
    session_registry::SessionRegistry,
    sql::{self, Command, Query, TokenizedStatement},
    types::MAX_STRING_BYTES,
};

/// The maximum combined size of a request's text and parameters.
const MAX_REQUEST_BYTES: usize = 1 << 20;

/// The maximum time that a writer waits for another session's transaction.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// The number of SQLite instructions between two checks of the cancellation flag.
const CANCEL_CHECK_INTERVAL: i32 = 10_000;

/// One logon to the system.
pub struct Session {
    /// The stored objects and the settings that translation depends on.
    pub context: SessionContext,
    /// True if the session character set is UTF8, in which CHAR values are padded to their export width.
    pub is_utf8: bool,
    /// True if each request is its own transaction.
    pub is_autocommit: bool,
    /// True after a communication link failure.
    pub is_disconnected: bool,
}

/// The metadata of a request that is prepared but not executed.
pub struct PreparedRequest {
    /// The result columns of the first statement.
    pub columns: Vec<Column>,
    /// The number of parameter markers in all statements.
    pub parameter_count: usize,
    /// The counter of the target table, if the request inserts parameters into a counting table.
    pub row_counter: Option<RowCounter>,
}

/// The result of a request's last statement.
#[derive(Default)]
pub struct Response {
    /// The result columns of a query.
    pub columns: Vec<Column>,
    /// The open result of a query.
    pub cursor: Option<Cursor>,
    /// The number of rows that were changed or selected. It is 0 for a direct scan of an Arrow table.
    pub row_count: usize,
}

/// The input and progress of a request that is being executed.
struct RequestState<'a> {
    request: &'a str,
    parameter_rows: &'a [Vec<Value>],
    current_row_index: &'a mut usize,
    has_savepoint: bool,
}

impl Session {
    /// Opens a session. `keywords` maps the upper-case names in a connection string to their values.
    pub fn log_on(keywords: &HashMap<String, String>) -> Result<Self> {
        let get_keyword = |name: &str| keywords.get(name).map_or("", String::as_str);
        let find_nonempty = |names: &[&str]| names.iter().map(|name| get_keyword(name)).find(|value| !value.is_empty());

        log_logon(keywords);
        faults::inject_configured_fault(InjectionPoint::Logon, "", &NEVER_CANCELLED)?;
        if env::var("TDFERRY_STANDIN_PASSWORD").is_ok_and(|password| password != get_keyword("PWD")) {
            let message = "The UserId, Password or Account is invalid.";
            return Err(Diagnostic::from_database(code::INVALID_CREDENTIALS, message));
        }

        let system_directory = env::var_os("TDFERRY_STANDIN_DIR").map(PathBuf::from).ok_or_else(|| {
            Diagnostic::new_general_error("Set TDFERRY_STANDIN_DIR to the stand-in's data directory.")
        })?;
        fs::create_dir_all(&system_directory)?;
        let arrow_tables = ArrowTableCache::new(&system_directory, sql::parse_type_name);

        let context = SessionContext {
            sqlite: open_sqlite(&system_directory, arrow_tables.clone())?,
            arrow_tables,
            registry: SessionRegistry::new(&system_directory),
            system_directory,
            user: find_nonempty(&["UID"]).unwrap_or("DBC").into(),
            default_database: find_nonempty(&["DEFAULTDATABASE", "DATABASE", "UID"]).unwrap_or("DBC").into(),
            is_ansi_mode: get_keyword("SESSIONMODE").eq_ignore_ascii_case("ANSI"),
            is_loader: false,
        };
        let is_utf8 = find_nonempty(&["CHARACTERSET", "CHARSET"]).is_some_and(|name| name.eq_ignore_ascii_case("UTF8"));

        Ok(Self { context, is_utf8, is_autocommit: true, is_disconnected: false })
    }

    /// Validates and describes the first statement of `request`.
    pub fn prepare_request(&self, request: &str) -> Result<PreparedRequest> {
        let statements = sql::tokenize_request(request)?;
        let parameter_count = statements.iter().map(TokenizedStatement::count_parameters).sum();

        let mut prepared = PreparedRequest { columns: Vec::new(), parameter_count, row_counter: None };
        match sql::translate_statement(&self.context, &statements[0])? {
            Command::Query(query) => prepared.columns = query.columns,
            Command::Dml { row_counter, .. } if parameter_count > 0 => prepared.row_counter = row_counter,
            _ => {}
        }
        Ok(prepared)
    }

    /// Executes `request` atomically, once for each of `parameter_rows`.
    ///
    /// After an error, `current_row_index` is the index of the parameter row that failed.
    pub fn execute_request(
        &mut self,
        request: &str,
        parameter_rows: &[Vec<Value>],
        current_row_index: &mut usize,
        cancel_flag: &Arc<AtomicBool>,
    ) -> Result<Response> {
        request_log::append_line(request);
        faults::inject_configured_fault(InjectionPoint::BeforeExecute, request, cancel_flag)?;
        check_request_size(request, parameter_rows)?;

        let handler_flag = Arc::clone(cancel_flag);
        let is_cancelled = move || handler_flag.load(Ordering::SeqCst);
        self.context.sqlite.progress_handler(CANCEL_CHECK_INTERVAL, Some(is_cancelled))?;

        let statements = sql::tokenize_request(request)?;
        let mut state = RequestState { request, parameter_rows, current_row_index, has_savepoint: false };
        let result = self.execute_statements(&statements, &mut state);

        // The handler is removed first so that a cancellation cannot interrupt the rollback. A removal error
        // fails the request only through `result`, so that the savepoint is always released.
        let removal_result = self.context.sqlite.progress_handler(0, None::<fn() -> bool>);
        let result = removal_result.map_err(Diagnostic::from).and(result);

        if state.has_savepoint && self.is_in_transaction() {
            self.context.sqlite.execute_batch(if result.is_ok() { "RELEASE r" } else { "ROLLBACK TO r; RELEASE r" })?;
        }
        if result.is_ok() && self.is_autocommit {
            self.commit_transaction()?;
        }
        // In Teradata mode a failed request rolls back its entire transaction.
        if result.is_err() && (self.is_autocommit || !self.context.is_ansi_mode) {
            self.roll_back_transaction()?;
        }

        let response = result?;
        faults::inject_configured_fault(InjectionPoint::AfterExecute, request, cancel_flag)?;
        Ok(response)
    }

    /// Executes the application's explicit commit, and injects the faults configured at `commit` and `committed`.
    pub fn commit_explicitly(&self) -> Result<()> {
        if !self.is_in_transaction() {
            return Ok(());
        }

        let fault_before = faults::record_occurrence(InjectionPoint::BeforeCommit, "");
        let fault_after = faults::record_occurrence(InjectionPoint::AfterCommit, "");
        if fault_before.is_some() {
            self.roll_back_transaction()?;
        } else {
            self.commit_transaction()?;
        }

        match fault_before.or(fault_after) {
            Some(fault) => Err(fault.inject_fault(&NEVER_CANCELLED)),
            None => Ok(()),
        }
    }

    /// Commits the open transaction, if there is one.
    pub fn commit_transaction(&self) -> Result<()> {
        if self.is_in_transaction() {
            self.context.sqlite.execute_batch("COMMIT")?;
        }
        Ok(())
    }

    /// Rolls back the open transaction, if there is one.
    pub fn roll_back_transaction(&self) -> Result<()> {
        if self.is_in_transaction() {
            self.context.sqlite.execute_batch("ROLLBACK")?;
        }
        Ok(())
    }

    fn is_in_transaction(&self) -> bool {
        !self.context.sqlite.is_autocommit()
    }

    /// Translates and executes each statement in turn, and sets a savepoint before the first statement that writes.
    fn execute_statements(
        &mut self,
        statements: &[TokenizedStatement],
        state: &mut RequestState<'_>,
    ) -> Result<Response> {
        let mut response = Response::default();

        for statement in statements {
            let command = sql::translate_statement(&self.context, statement)?;
            if matches!(command, Command::Ddl(_)) && statements.len() > 1 {
                let message = "Data definition not valid unless solitary.";
                return Err(Diagnostic::from_database(code::DDL_NOT_SOLITARY, message));
            }

            if matches!(command, Command::Ddl(_) | Command::Dml { .. }) && !state.has_savepoint {
                state.has_savepoint = true;
                let sql = if self.is_in_transaction() { "SAVEPOINT r" } else { "BEGIN IMMEDIATE; SAVEPOINT r" };
                self.context.sqlite.execute_batch(sql)?;
            }
            response = self.execute_command(command, state)?;
        }
        Ok(response)
    }

    fn execute_command(&mut self, command: Command, state: &mut RequestState<'_>) -> Result<Response> {
        let mut row_count = 0;

        match command {
            Command::Query(query) => return self.execute_query(query, state),
            Command::Dml { statements, .. } => {
                for sql in statements {
                    row_count += self.execute_dml(&sql, state)?;
                }
            }
            Command::Ddl(sql) => self.context.sqlite.execute_batch(&sql)?,
            Command::AddToCounter { row_counter, row_count: added_count } => {
                row_counter.add_rows(added_count)?;
                row_count = added_count;
            }
            Command::SetDatabase(database) => self.context.default_database = database,
            Command::SetQueryBand(query_band) => self.context.registry.register_session(&query_band)?,
            Command::NoOp => {}
        }

        Ok(Response { row_count, ..Response::default() })
    }

    /// Executes `sql` for each parameter row, and returns the number of changed rows.
    fn execute_dml(&self, sql: &str, state: &mut RequestState<'_>) -> Result<usize> {
        let mut statement = self.context.sqlite.prepare_cached(sql)?;
        let parameter_count = statement.parameter_count();

        let mut changed_count = 0;
        for (row_index, parameters) in state.parameter_rows.iter().enumerate() {
            *state.current_row_index = row_index;
            changed_count += statement.execute(params_from_iter(parameters.iter().take(parameter_count)))?;
        }
        Ok(changed_count)
    }

    fn execute_query(&self, query: Query, state: &RequestState<'_>) -> Result<Response> {
        let parameters = &state.parameter_rows[0];
        let source = match &query.scan_plan {
            Some(scan_plan) => RowSource::Arrow(self.open_arrow_scan(scan_plan, parameters)?),
            None => RowSource::Spool(self.spool_query(&query, parameters)?),
        };
        let row_count = match &source {
            RowSource::Arrow(_) => 0,
            RowSource::Spool(spool) => spool.remaining_rows(),
        };

        let fault = faults::record_occurrence(InjectionPoint::Fetch, state.request);
        Ok(Response { columns: query.columns, cursor: Some(Cursor::new(source, fault)), row_count })
    }

    fn open_arrow_scan(&self, scan_plan: &ScanPlan, parameters: &[Value]) -> Result<ArrowScan> {
        let Some(table) = self.context.arrow_tables.open_table(&scan_plan.table_name)? else {
            let message = format!("{}.arrow no longer exists.", scan_plan.table_name);
            return Err(Diagnostic::from_database(code::OBJECT_NOT_FOUND, message));
        };

        let mut scan = ArrowScan::new(table, scan_plan);
        if let Some(sql) = &scan_plan.row_numbers_sql {
            let mut statement = self.context.sqlite.prepare(sql)?;
            scan.select_rows(statement.query_map(params_from_iter(parameters), |row| row.get(0))?)?;
        }
        Ok(scan)
    }

    fn spool_query(&self, query: &Query, parameters: &[Value]) -> Result<Spool> {
        let mut statement = self.context.sqlite.prepare(&query.sql)?;
        let parameter_count = statement.parameter_count();
        let rows = statement.query(params_from_iter(parameters.iter().take(parameter_count)))?;
        Spool::from_rows(rows, query.columns.len())
    }
}

/// Logs the sorted keywords of a logon, except the password.
fn log_logon(keywords: &HashMap<String, String>) {
    let mut pairs: Vec<_> =
        keywords.iter().filter(|(name, _)| *name != "PWD").map(|(name, value)| format!("{name}={value}")).collect();
    pairs.sort();
    request_log::append_line(&format!("logon {}", pairs.join(";")));
}

/// Opens the system's SQLite database, creating it if necessary.
fn open_sqlite(system_directory: &Path, arrow_tables: ArrowTableCache) -> Result<Connection> {
    // The lock prevents concurrent logons from all creating the database.
    let directory_lock = File::open(system_directory)?;
    directory_lock.lock()?;

    let sqlite = Connection::open(system_directory.join("system.sqlite"))?;
    sqlite.busy_timeout(LOCK_TIMEOUT)?;
    sqlite.execute_batch(&format!("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; {CREATE_CATALOG_SQL}"))?;
    register_functions(&sqlite, arrow_tables)?;
    Ok(sqlite)
}

fn check_request_size(request: &str, parameter_rows: &[Vec<Value>]) -> Result<()> {
    let parameter_sizes = parameter_rows.iter().flatten().map(|value| match value {
        Value::Text(text) => text.len(),
        Value::Blob(bytes) => bytes.len(),
        _ => size_of::<i64>(),
    });

    // Larger values are LOBs, which are transferred separately from the request.
    let parameter_bytes: usize = parameter_sizes.filter(|&size| size <= MAX_STRING_BYTES).sum();
    if request.len() + parameter_bytes > MAX_REQUEST_BYTES {
        return Err(Diagnostic::new_general_error("The request exceeds the maximum allowed length of 1 MB."));
    }
    Ok(())
}
