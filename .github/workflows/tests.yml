name: tests
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
env:
  NAGSAMPLE_WERROR: "1"
jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        target: [lint, sanitize, test, test-peers, test-portable, test-arm]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: matrix.target == 'test-peers' || matrix.target == 'test-arm'
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - if: matrix.target == 'test-portable' || matrix.target == 'test-arm'
        run: sudo apt-get update && sudo apt-get install -y clang g++-aarch64-linux-gnu qemu-user
      - run: make ${{ matrix.target }} TRIALS=10
        env:
          # The build for the CPU is a far smaller download.
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
