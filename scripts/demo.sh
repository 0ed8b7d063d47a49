#!/usr/bin/env bash
# Fills a stand-in Teradata system with a table, imports that table as ORC for Hive, and shows the result.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

need_build_tools
step "Building tdferry and the stand-in driver without optimisation, which is quickest"
cargo build --profile demo --locked --package tdferry --bin tdferry --package tdferry-standin --lib

bin_directory="$target_directory/demo"
output_directory="$target_directory/demo-output"
sample_sql="$PWD/config/demo-table.sql"

rm -rf "$output_directory"
mkdir -p "$output_directory"
cd "$output_directory"

export PATH="$bin_directory:$PATH"
export TDFERRY_ODBC_DRIVER="$bin_directory/libtdferry_standin.so"
export TDFERRY_STANDIN_DIR="$output_directory/teradata"

(umask 077 && echo "the stand-in accepts any password" >pw)
logon_flags=(--connect jdbc:teradata://tdhost/DATABASE=METRICS --username me --password-file "file://$output_directory/pw")

step "Filling METRICS.ERD on the stand-in, which is not a real Teradata"
while IFS= read -r -d ';' statement; do
    tdferry eval "${logon_flags[@]}" --query "$statement" >/dev/null
done <"$sample_sql"
tdferry eval "${logon_flags[@]}" \
    --query "SELECT STATUS, COUNT(*) AS ROW_COUNT, SUM(AMOUNT) AS TOTAL FROM ERD GROUP BY 1 ORDER BY 1"

step "Importing statuses A, B and C"
tdferry import "${logon_flags[@]}" \
    --table ERD --where "STATUS IN ('A','B','C')" --num-mappers 4 --map-column-hive EFF_TSP=STRING \
    --hive-import --hive-table thirty_day_tables.erd --as-orcfile --warehouse-dir "file://$output_directory/warehouse"

step "The imported files"
ls -l warehouse/ERD

step "The DDL of a Hive table over those files"
cat warehouse/ERD/_create_table.hql

step "To try more commands"
printf 'export PATH=%q:"%s"\n' "$bin_directory" "\$PATH"
printf 'export TDFERRY_ODBC_DRIVER=%q TDFERRY_STANDIN_DIR=%q\n' "$TDFERRY_ODBC_DRIVER" "$TDFERRY_STANDIN_DIR"
echo "tdferry import --connect jdbc:teradata://tdhost/DATABASE=METRICS --table ERD --as-parquetfile --dry-run"
echo
echo "This build is not optimised. To measure speed, use: cargo build --release --workspace"
