# Builds the archive and the wheel for a tag, and keeps them with the run. Publishing them is a step for a person.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read
jobs:
  package:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup override set 1.95
      - run: scripts/package.sh
      - name: Try the wheel
        working-directory: ${{ runner.temp }}
        run: |
          python3 -m venv venv && venv/bin/pip install "$GITHUB_WORKSPACE"/target/dist/*.whl
          venv/bin/kneepoint check --url 'http://127.0.0.1:{{port}}/' -- python3 -m http.server -b 127.0.0.1 '{{port}}'
      - uses: actions/upload-artifact@v4
        with:
          name: kneepoint-linux
          path: target/dist
