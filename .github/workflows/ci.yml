name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    # The oldest image, because the wheel needs the glibc that it is built on.
    runs-on: ubuntu-22.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [demo, test, test-long, test-devices, test-arm64, lint, test-serve, test-ray, test-packages, test-wheel]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # The reference models aren't in the repository. With CI set, the tests that need them would fail and not skip.
      - run: env -u CI make ${{ matrix.target }}
      - if: matrix.target == 'test-wheel'
        uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
