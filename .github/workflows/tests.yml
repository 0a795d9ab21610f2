# Runs the README's tests. Those that need a browser, a server or a public data set skip without it.
name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install OpenMP, which LightGBM and XGBoost need on macOS
        if: runner.os == 'macOS'
        run: brew install libomp
      - run: pip install -q -e ".[dev]"
      - run: pytest
