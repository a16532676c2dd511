#!/usr/bin/env bash
@header@
# Runs one unit of a lane's work: run-lane.sh LANE [FLAG]...
set -euo pipefail
cd "$(dirname "$0")/../.."

if ! command -v lexops >/dev/null; then
    echo "Install lexops on this runner, and put it on the runner user's PATH." >&2
    exit 2
fi
exec lexops -C @folder@ lanes run --lane "$@"
