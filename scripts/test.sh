#!/usr/bin/env bash
# Installs what the tests need, then runs them all. Arguments go to cargo test.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh
cargo test --locked "$@"
