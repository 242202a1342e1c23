#!/usr/bin/env bash
# Installs what the tests need and this Debian or Ubuntu machine lacks. --lint adds the linters,
# and --bench the tools of the benchmarks.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(
  build-essential curl git git-lfs golang-go openssl parallel shellcheck socat strace
  etcd-server mariadb-client mariadb-server nginx-light pgbouncer postgresql redis-server subversion
  gunicorn node-ws nodejs python3-jsonschema python3-psycopg2 python3-pymysql python3-redis python3-venv uvicorn
  python3-pip python3-setuptools python3-wheel
  python3-django python3-fastapi python3-multipart python3-socketio python3-wsproto
  default-jdk-headless libmariadb-dev libmariadb-java libpostgresql-jdbc-java
  python3-asyncpg python3-psycopg
)
if grep -qsx ID=ubuntu /etc/os-release; then perf=linux-tools-generic; else perf=linux-perf; fi
packages+=("$perf")

case "$*" in
  "" | --lint) ;;
  --bench)
    packages+=(hey liburing-dev nghttp2-client redis-tools sysbench time wrk python3-flask)
    packages+=(libhikaricp-java libslf4j-java python3-mysqldb python3-requests python3-sqlalchemy)
    packages+=(php-cli php-mysql wordpress wordpress-theme-twentytwentyone)
    ;;
  *) echo "usage: scripts/setup.sh [--lint | --bench]" >&2; exit 2 ;;
esac
command -v npm >/dev/null || packages+=(npm)
# Ubuntu has the browsers under other names.
if ! command -v chromium chromium-browser >/dev/null; then
  if grep -qx ID=ubuntu /etc/os-release; then packages+=(chromium-browser); else packages+=(chromium); fi
fi
if ! command -v firefox-esr firefox >/dev/null; then
  if grep -qx ID=ubuntu /etc/os-release; then packages+=(firefox); else packages+=(firefox-esr); fi
fi

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

install_packages() (
  # The tests start servers of their own. While this file exists, packages start none for the system.
  local policy=/usr/sbin/policy-rc.d
  if [[ ! -e $policy ]]; then
    trap 'as_root rm -f "$policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin "$policy"
  fi
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
)

if ! command -v dpkg-query >/dev/null; then
  echo "This script knows only Debian's packages. Install these another way, then run cargo test: ${packages[*]}" >&2
  exit 1
fi
missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
if ((${#missing[@]})); then
  echo "Installing ${missing[*]}" >&2
  install_packages "${missing[@]}"
fi

install_python_tool() {
  local package=$1 version=$2 venv=$3
  if ! "$venv/bin/python" -c "from importlib.metadata import version; assert version('$package') == '$version'" 2>/dev/null; then
    echo "Installing $package in $venv" >&2
    /usr/bin/python3 -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$package==$version" "${@:4}"
  fi
}

# The tests' clients are other people's: the official MCP SDK, and one that is generated from openapi.json.
install_python_tool mcp 2.4.1 target/mcp-venv
install_python_tool openapi-python-client 0.29.1 target/openapi-venv
install_python_tool grpcio-reflection 1.86.0 target/grpc-venv
install_python_tool hatchling 1.33.0 target/hatch-venv editables==0.6
install_python_tool py-spy 0.4.4 target/py-spy-venv
# The tutorial's app.
install_python_tool django 5.2.20 target/django-venv --requirement examples/django-shop/requirements.txt
if [[ ! -d target/node-clients/node_modules/mysql2 ]]; then
  npm install --silent --no-save --no-package-lock --prefix target/node-clients pg@8.23.1 mysql2@3.27.0
fi
if [[ $* == --lint ]]; then
  install_python_tool ruff 0.17.8 target/lint-venv mypy==2.5.0 flask
  if [[ ! -x target/lint-js/node_modules/.bin/tsc ]]; then
    npm install --silent --no-save --no-package-lock --prefix target/lint-js \
      eslint@9 @eslint/js@9 globals@16 typescript@5 @types/node@18
  fi
fi
if [[ $* == --bench ]]; then
  # It has Chromium record a HAR file.
  install_python_tool playwright 1.66.1 target/browser-venv
  # These fetch a small model, and write it in llama.cpp's format.
  install_python_tool gguf 0.19.0 target/model-venv huggingface-hub
  if [[ ! -d target/shop-node/node_modules/sequelize ]]; then
    npm install --silent --no-save --no-package-lock --prefix target/shop-node \
      express@4.22.3 sequelize@6.37.8 pg@8.23.1 mysql2@3.27.0
  fi
  # Debian has no Gitea.
  if ! command -v gitea >/dev/null && [[ ! -x target/gitea-env/bin/gitea ]]; then
    if command -v micromamba >/dev/null; then
      micromamba create -y -q -p "$PWD/target/gitea-env" -c conda-forge gitea=1.25.5
    else
      echo "The benchmark 'applications' needs gitea on the PATH, or micromamba to install it." >&2
    fi
  fi
fi
