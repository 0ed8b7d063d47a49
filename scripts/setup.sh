# shellcheck shell=bash
# Sourced by the other scripts: changes to the root of the checkout, and defines functions that install dependencies.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Downloaded tools and benchmark data are reused across checkouts.
export TDFERRY_CACHE_DIR="${TDFERRY_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tdferry}"
target_directory="$(realpath -m "${CARGO_TARGET_DIR:-target}")"
export TDFERRY_BIN_DIR="$target_directory/release"

# Prints a heading for the next step.
step() {
    printf '\n== %s\n' "$*"
}

# Installs each of the named Debian packages that is missing.
need_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "dpkg-query was not found. Assuming that equivalents of these Debian packages are installed: $*" >&2
        return
    fi

    local package
    local missing_packages=()
    for package in "$@"; do
        if [[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" != installed ]]; then
            missing_packages+=("$package")
        fi
    done
    if ((${#missing_packages[@]} == 0)); then
        return
    fi

    step "Installing ${missing_packages[*]}"
    local apt_get=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    if ((EUID != 0)); then
        apt_get=(sudo "${apt_get[@]}")
    fi
    "${apt_get[@]}" update
    "${apt_get[@]}" install -y --no-install-recommends "${missing_packages[@]}" >/dev/null
}

# Checks the Rust toolchain, and installs what the crates need to compile and link.
need_build_tools() {
    require_version "cargo (Rust)" 1.100 "$(cargo --version 2>/dev/null | awk '{ print $2 }')"
    need_packages build-essential unixodbc unixodbc-dev
}

# Builds every binary with the fully optimised profile, in TDFERRY_BIN_DIR.
build_release() {
    need_build_tools
    step "Building"
    cargo build --release --workspace --locked
}

# Exits unless a tool's version is at least the minimum. Arguments: tool, minimum version, installed version or "".
require_version() {
    local tool="$1"
    local min_version="$2"
    local installed_version="$3"

    if ! printf '%s\n' "$min_version" "$installed_version" | sort --version-sort --check=quiet; then
        echo "$tool $min_version or later must be first on PATH; found ${installed_version:-none}." >&2
        exit 1
    fi
}

require_java() {
    require_version "java (JDK)" 25 "$(java --version 2>/dev/null | awk 'NR == 1 { print $2 }')"
    require_version "javac (JDK)" 25 "$(javac --version 2>/dev/null | awk '{ print $2 }')"
}

require_python() {
    require_version python3 3.15 "$(python3 --version 2>/dev/null | awk '{ print $2 }')"
}

# Checks and installs what the test cluster needs: Python, a JDK, Maven, a C compiler and MIT Kerberos.
need_cluster_tools() {
    require_python
    require_java
    require_version mvn 3.10 "$(mvn --batch-mode --version 2>/dev/null | awk '/^Apache Maven/ { print $3 }')"
    need_packages build-essential krb5-kdc krb5-admin-server krb5-user
}

# Installs PostgreSQL with its ODBC driver, Spark, and the tools that the scenarios call.
need_peers() {
    require_java
    need_packages postgresql odbc-postgresql time lzop openssl
    need_python
}

# Activates the virtual environment. Rebuilds it if the requirements or the version of Python have changed.
need_python() {
    require_python

    local venv="$TDFERRY_CACHE_DIR/venv"
    if [[ "$("$venv/bin/python" --version 2>/dev/null)" != "$(python3 --version)" ]] ||
        ! cmp -s integration/requirements.txt "$venv/requirements.txt"; then
        step "Installing Python packages in $venv"
        # If an earlier call activated the environment, python3 is inside the directory that --clear empties.
        local base_python
        base_python="$(python3 -c 'import os, sys; print(os.path.realpath(sys.executable))')"
        "$base_python" -m venv --clear "$venv"
        # pyspark is published only as a source archive, and has nothing to compile.
        "$venv/bin/pip" install --quiet --only-binary :all: --no-binary pyspark --requirement integration/requirements.txt
        cp integration/requirements.txt "$venv/"
    fi

    export PATH="$venv/bin:$PATH"
    export PYTHONPATH="$PWD/integration"
}
