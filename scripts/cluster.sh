#!/usr/bin/env bash
# Runs HDFS, YARN and a Hive metastore on loopback.
# Usage: cluster.sh start [--kerberos] [--ha] [--hive VERSION] | stop | env
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

if [[ "${1:-}" == start ]]; then
    need_cluster_tools >&2

    # The jars of Hive 2.3 are part of the pyspark package.
    if [[ "$*" == *2.3* ]]; then
        need_python >&2
    fi
fi

require_python
PYTHONPATH="$PWD/integration" exec python3 -m harness.cluster "$@"
