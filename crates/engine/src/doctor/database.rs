//! Checks the ODBC driver manager, and the features of the database that imports and exports use.

use tdferry_database::{Session, SplitMethod, SqlDialect, TableName, probe};

use super::check::CheckReporter;

/// Lists the drivers that are registered with the driver manager.
pub(super) fn check_driver_manager(reporter: &mut CheckReporter<'_>) {
    let result = probe::list_drivers().map(|driver_names| {
        let list: String = driver_names.iter().map(|name| format!("; {name}")).collect();
        format!("{} driver(s) registered{list}", driver_names.len())
    });

    reporter.report_detail("ODBC driver manager", result, "Install unixODBC, and check odbcinst.ini.");
}

/// Checks Unicode, the catalog, each split method and each type. The splits are tested on `table`, if it is `Some`.
pub(super) fn check_session(session: &Session, table: Option<&TableName>, reporter: &mut CheckReporter<'_>) {
    reporter.report_status("Non-ASCII text", session.probe_unicode(), "Check the driver's character set.");

    let catalog_result =
        session.probe_catalog().map(|table_count| format!("{table_count} table(s) in the default database"));
    reporter.report_detail("Catalog", catalog_result, "Request the privilege to read the catalog.");

    check_split_methods(session, table, reporter);

    let type_hint = "Until this check passes, import a column of this type through a --query that casts the column to \
                     VARCHAR, and export such values to a VARCHAR column.";
    for (type_name, sample_value) in session.list_type_samples() {
        reporter.report_status(type_name, session.probe_type(type_name, sample_value), type_hint);
    }
}

fn check_split_methods(session: &Session, table: Option<&TableName>, reporter: &mut CheckReporter<'_>) {
    let mut methods = vec![("Split by value", SplitMethod::Value)];
    if session.dialect == SqlDialect::Teradata {
        methods.extend([
            ("Split by hash", SplitMethod::Hash),
            ("Split by partition", SplitMethod::Partition),
            ("Split by amp", SplitMethod::Amp),
        ]);
    }

    for (check_name, method) in methods {
        if method == SplitMethod::Amp && table.is_none() {
            reporter.report_skip(check_name, "this method requires a permanent table: specify --table");
            continue;
        }

        let result = session.probe_split(method, table).map(|split_count| format!("{split_count} split(s) verified"));
        reporter.report_detail(check_name, result, "Use another --split-method on this system.");
    }
}
