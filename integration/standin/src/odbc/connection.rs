//! The state of a connection handle, and the parsing of connection strings.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use crate::{
    error::{Diagnostic, Result, sql_state},
    session::Session,
};

/// A connection. Each statement has a clone, which shares the session.
#[derive(Clone, Default)]
pub struct Connection {
    session: Option<Arc<Mutex<Session>>>,
    /// Stored outside the session because the application may set the commit mode before connecting.
    is_manual_commit: bool,
}

impl Connection {
    /// Logs on with the keywords in `connection_string`.
    pub fn connect(&mut self, connection_string: &str) -> Result<()> {
        let mut session = Session::log_on(&parse_connection_string(connection_string)?)?;
        session.is_autocommit = self.is_autocommit();
        self.session = Some(Arc::new(Mutex::new(session)));
        Ok(())
    }

    /// Releases the session, which ends when no statement refers to it.
    pub fn disconnect(&mut self) {
        self.session = None;
    }

    /// Runs `operation` on the session. A link failure rolls back the transaction and makes all later calls fail.
    pub fn run_in_session<T>(&self, operation: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let Some(session) = &self.session else {
            return Err(Diagnostic::from_driver(sql_state::CONNECTION_NOT_OPEN, "The connection is not open."));
        };
        let mut session = session.lock();
        if session.is_disconnected {
            return Err(Diagnostic::from_driver(sql_state::LINK_FAILURE, "The session is no longer connected."));
        }

        let result = operation(&mut session);
        if result.as_ref().is_err_and(Diagnostic::is_link_failure) {
            session.is_disconnected = true;
            session.roll_back_transaction()?;
        }
        result
    }

    /// Returns true if the connection is not open or its link has failed.
    pub fn is_dead(&self) -> bool {
        self.session.as_ref().is_none_or(|session| session.lock().is_disconnected)
    }

    /// Returns true if each request is its own transaction.
    pub fn is_autocommit(&self) -> bool {
        !self.is_manual_commit
    }

    /// Sets the commit mode, and commits the open transaction if there is one.
    pub fn set_autocommit(&mut self, is_autocommit: bool) -> Result<()> {
        self.is_manual_commit = !is_autocommit;
        if self.session.is_none() {
            return Ok(());
        }

        self.run_in_session(|session| {
            session.is_autocommit = is_autocommit;
            session.commit_transaction()
        })
    }
}

/// Maps the upper-case keywords of `connection_string` to their values. The first occurrence of a keyword is used.
///
/// A value in braces ends at the first closing brace, so the value cannot contain `}`.
fn parse_connection_string(connection_string: &str) -> Result<HashMap<String, String>> {
    const SEPARATORS: [char; 2] = [';', ' '];
    let build_error =
        || Diagnostic::new_general_error("The connection string is malformed: expected keyword=value pairs.");

    let mut keywords = HashMap::new();
    let mut remaining = connection_string.trim_start_matches(SEPARATORS);
    while !remaining.is_empty() {
        let (name, after_name) = remaining.split_once('=').ok_or_else(build_error)?;
        if name.contains([';', '}']) {
            return Err(build_error());
        }

        let (value, after_value) = match after_name.strip_prefix('{') {
            Some(after_brace) => after_brace.split_once('}').ok_or_else(build_error)?,
            None => after_name.split_once(';').unwrap_or((after_name, "")),
        };
        keywords.entry(name.trim().to_uppercase()).or_insert_with(|| value.into());
        remaining = after_value.trim_start_matches(SEPARATORS);
    }
    Ok(keywords)
}
