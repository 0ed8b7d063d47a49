#!/usr/bin/env bash
# Installs the peers, makes the data and prints the tables of docs/performance.md. See --help for the options.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

build_release
need_peers
need_cluster_tools
need_packages libpostgresql-jdbc-java
if [[ ! -x "$TDFERRY_CACHE_DIR/odbc2parquet/bin/odbc2parquet" ]]; then
    step "Building odbc2parquet"
    cargo install odbc2parquet --version 11.0.1 --locked --root "$TDFERRY_CACHE_DIR/odbc2parquet"
fi
export PATH="$TDFERRY_CACHE_DIR/odbc2parquet/bin:$PATH"

step "Measuring"
python -m bench.run "$@"
