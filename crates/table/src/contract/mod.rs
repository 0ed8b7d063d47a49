//! The contract that every table format must satisfy, tested only through `TableFormat` and `TableTransaction`.
//!
//! To test a new format, implement [`fixture::FormatFixture`] for it and add one `test_format!` line below.

mod backends;
mod fault_injection;
mod fixture;
mod formats;
mod stored_json;
mod transactions;
mod warehouse;

/// Defines the module `$format_name`, which runs every test of the contract with `$fixture`.
macro_rules! test_format {
    ($format_name:ident, $fixture:expr) => {
        mod $format_name {
            test_format!(@tests $fixture, fault_injection:
                rerun_after_fault_creates_table_once,
                rerun_after_fault_appends_once,
                rerun_after_fault_overwrites_table,
                rerun_after_fault_recreates_table,
                rerun_after_fault_commits_static_partition_once,
                rerun_after_fault_commits_dynamic_partitions_once,
            );
            test_format!(@tests $fixture, transactions:
                commit_appears_in_history_and_scan,
                scan_lists_only_partitions_that_match_filter,
                explicit_run_id_commits_once,
                unacknowledged_append_requires_run_id,
                changed_base_makes_plan_stale,
                dropped_transaction_deletes_staged_files,
                suspended_write_is_resumed_in_renamed_directory,
                resume_starts_empty_if_predicate_rejects_directory,
                suspended_write_is_attached_at_same_path,
                attach_fails_after_another_commit,
                only_writes_to_different_partitions_run_concurrently,
                table_stays_locked_until_commit_is_acknowledged,
            );
        }
    };
    (@tests $fixture:expr, $module:ident: $($test_name:ident,)*) => {
        $(#[test]
        fn $test_name() {
            crate::contract::$module::$test_name(&$fixture);
        })*
    };
}

test_format!(directory, crate::contract::formats::DirectoryFixture);
test_format!(hive, crate::contract::formats::HiveFixture);
