name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  everything:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  variants:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      matrix:
        include:
          - {python: "3.11", extra: cuda12, target: test-lowest}
          - {python: "3.11", extra: cuda13, target: test-lowest}
          - {python: "3.12", extra: cuda12, target: test}
          - {python: "3.13", extra: cuda13, target: test-newest}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make ${{ matrix.target }} CUDA_EXTRA=${{ matrix.extra }}
