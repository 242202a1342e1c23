#!/usr/bin/env bash
# The step of action.yml that compares a pull request with its base. Its inputs come in the environment,
# where no shell reads them as code.
set -euo pipefail

base=${BASE_REF:-${GITHUB_BASE_REF:+origin/$GITHUB_BASE_REF}}
if [[ -z $base ]]; then
  echo "::error::This is no pull request, so there is no base to compare with. Set the input base-ref."
  exit 2
fi
# xargs splits the flags at spaces and honours quotes, and expands nothing.
words=$(xargs --no-run-if-empty printf '%s\n' <<<"${ARGS:-}")
flags=()
if [[ -n $words ]]; then mapfile -t flags <<<"$words"; fi

summary=$(mktemp -d -p "$RUNNER_TEMP")/ab.md
status=0
kneepoint ab ${PLAN:+"$PLAN"} --base-ref="$base" --report "$summary" "${flags[@]}" || status=$?
if [[ -f $summary ]]; then cat "$summary" >>"$GITHUB_STEP_SUMMARY"; fi
if ((status == 5)) && [[ ${FAIL_ON_INCONCLUSIVE:-} != true ]]; then
  echo "::warning::The comparison was inconclusive. The job's summary says why."
  exit 0
fi
exit "$status"
