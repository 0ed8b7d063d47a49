#!/usr/bin/env bash
# Runs every check and test, after installing and starting what they need. Arguments are passed to pytest.
# Ends with the list of skipped tests. With TDFERRY_FORBID_SKIPS=1 or CI=true, a skipped test fails the run.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

# The exit code of cluster.sh when Maven cannot download the jars.
EXIT_UNAVAILABLE=69

export TDFERRY_CLUSTER_DIR="$TDFERRY_CACHE_DIR/test-cluster"
results_directory="$(mktemp -d)"
skipped_tests_file="$results_directory/skipped.txt"
touch "$skipped_tests_file"
trap 'rm -rf "$results_directory"' EXIT

are_skips_forbidden() {
    [[ "${TDFERRY_FORBID_SKIPS:-}" == 1 || "${CI:-}" == true ]]
}

# Arguments: the name of a test, and the reason that it did not run.
record_skip() {
    echo "$1: $2" >>"$skipped_tests_file"
}

# Runs the #[ignore] tests whose names contain $1. Fails if there are none, which cargo would report as success.
run_ignored_tests() {
    local name_filter="$1"
    local log_file="$results_directory/cargo.log"

    cargo test --workspace --locked --lib "$name_filter" -- --ignored | tee "$log_file"
    if ! grep --quiet --extended-regexp '^test result: .* [1-9][0-9]* passed' "$log_file"; then
        echo "No ignored test has a name that contains '$name_filter'." >&2
        exit 1
    fi
}

# Prints the skipped tests. Fails if there are any and skips are forbidden.
report_skipped_tests() {
    local skip_count
    skip_count="$(wc --lines <"$skipped_tests_file")"

    step "Skipped tests: $skip_count"
    cat "$skipped_tests_file"
    if ((skip_count > 0)) && are_skips_forbidden; then
        echo "Failed: TDFERRY_FORBID_SKIPS=1 or CI=true forbids skipped tests." >&2
        exit 1
    fi
}

need_cluster_tools
build_release
need_peers
need_packages shellcheck libsqliteodbc

step "Formatting and lints"
cargo fmt --all --check
cargo clippy --workspace --all-targets --locked -- --deny warnings
shellcheck --external-sources scripts/*.sh .ci/run
(cd integration && ruff format --check . && ruff check . && mypy)

step "Unit and property tests"
cargo test --workspace --locked
if [[ -n "${TDFERRY_REFERENCE_DIR:-}" ]]; then
    run_ignored_tests real_files
else
    record_skip "cargo test real_files" "TDFERRY_REFERENCE_DIR is not set"
fi

step "Licences and packages"
scripts/check-install.sh

step "Starting HDFS, YARN and a metastore"
trap 'scripts/cluster.sh stop; rm -rf "$results_directory"' EXIT
cluster_exit_code=0
scripts/cluster.sh start || cluster_exit_code=$?
if ((cluster_exit_code == 0)); then
    (
        eval "$(scripts/cluster.sh env)"
        run_ignored_tests hdfs_
    )
elif ((cluster_exit_code == EXIT_UNAVAILABLE)) && ! are_skips_forbidden; then
    record_skip "cargo test hdfs_" "the jars of the cluster could not be downloaded"
else
    exit "$cluster_exit_code"
fi

step "Scenarios"
junit_report="$results_directory/scenarios.xml"
pytest_exit_code=0
pytest integration/scenarios "$@" --junit-xml "$junit_report" || pytest_exit_code=$?
if [[ -f "$junit_report" ]]; then
    python -m harness.skipped_tests "$junit_report" >>"$skipped_tests_file"
fi

report_skipped_tests
exit "$pytest_exit_code"
