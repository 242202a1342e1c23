#!/usr/bin/env bash
# Installs what the tests need, then runs them all. Arguments go to cargo test.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh
cargo test --locked "$@"

# A debug build claims no capacity, so the tests of a met requirement get this package without debug assertions.
if (($# == 0)); then
  cargo test --locked --config profile.dev.package.kneepoint.debug-assertions=false --test e2e -- --ignored
fi
