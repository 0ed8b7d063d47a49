#!/usr/bin/env bash
# Unpacks each package, and runs an import with it outside the checkout. --cargo also checks cargo install --git.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

checkout_directory=$PWD
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT

# Imports a two-row SQLite table with the binary that is installed under the prefix $1.
check_import() {
    local prefix="$1"
    local tdferry="$prefix/bin/tdferry"
    local connect_flags=(--connect "Driver=SQLite3;Database=$work_directory/$prefix/source.db")

    "$tdferry" eval "${connect_flags[@]}" -e "CREATE TABLE t (id INTEGER PRIMARY KEY, note VARCHAR(9))" >/dev/null
    "$tdferry" eval "${connect_flags[@]}" -e "INSERT INTO t VALUES (1, 'one'), (2, 'two')" >/dev/null
    "$tdferry" import "${connect_flags[@]}" --table t --target-dir "file://$work_directory/$prefix/out" >/dev/null

    [[ "$(sort "$prefix"/out/part-*)" == $'1,one\n2,two' ]]
    echo "${prefix%/usr}: imported both rows"
}

need_packages libsqliteodbc cpio
scripts/package.sh "$work_directory/packages"

cd "$work_directory"
mkdir deb rpm tar
dpkg-deb --extract packages/*.deb deb
(cd rpm && rpm2cpio ../packages/*.rpm | cpio --quiet -id)
tar --extract --file packages/*.tar.gz --directory tar --strip-components 1

prefixes=(deb/usr rpm/usr tar)
for prefix in "${prefixes[@]}"; do
    zgrep -q 'split\\-by' "$prefix/share/man/man1/tdferry-import.1.gz"
    grep -q -e --split-by "$prefix/share/bash-completion/completions/tdferry"
done

if [[ "${1:-}" == --cargo ]]; then
    cargo install --quiet --locked --git "file://$checkout_directory" --root cargo tdferry
    prefixes+=(cargo)
fi

step "Importing with each installed binary"
unset HADOOP_CONF_DIR HADOOP_HOME HIVE_CONF_DIR TDFERRY_PASSWORD
for prefix in "${prefixes[@]}"; do
    check_import "$prefix"
done
