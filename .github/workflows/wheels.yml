name: wheels
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read
jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        python: [cp310-cp310, cp311-cp311, cp312-cp312, cp313-cp313]
        kind: [cpu, cuda]
        include:
          - kind: cpu
            image: quay.io/pypa/manylinux_2_28_x86_64
            index: https://download.pytorch.org/whl/cpu
          - kind: cuda
            image: pytorch/manylinux2_28-builder:cuda13.0
            index: https://download.pytorch.org/whl/cu130
            arguments: --cuda
    container: ${{ matrix.image }}
    steps:
      - uses: actions/checkout@v4
      - run: make wheels PYTHON=/opt/python/${{ matrix.python }}/bin/python ARGS=${{ matrix.arguments }}
        env:
          PIP_EXTRA_INDEX_URL: ${{ matrix.index }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.kind }}-${{ matrix.python }}
          path: |
            dist/${{ matrix.kind }}
            dist/*.tar.gz
