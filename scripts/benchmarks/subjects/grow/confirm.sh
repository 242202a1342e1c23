#!/usr/bin/env bash
# confirm.sh ENGINE QUERY: restores a dump of the database in another, which checks every constraint from scratch.
# Then fails unless QUERY, which counts what is wrong with the references that no constraint declares, gives 0.
set -euo pipefail
if [[ $1 == postgres ]]; then
  psql -qc 'create database restored'
  pg_dump | psql -q -v ON_ERROR_STOP=1 -o /dev/null -d restored
  flaws=$(psql -Atc "$2")
else
  login=(--no-defaults --protocol=tcp --host=127.0.0.1 --user=kneepoint)
  mariadb "${login[@]}" -e 'create database restored'
  mariadb-dump "${login[@]}" kneepoint | mariadb "${login[@]}" restored
  flaws=$(mariadb "${login[@]}" -Ne "$2" kneepoint)
fi
echo "$flaws flaws"
[[ $flaws == 0 ]]
