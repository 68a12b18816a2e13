# The runner needs a GPU, nvcc, a CUDA build of torch, NumPy and pytest. Pull requests never reach it.
name: gpu
on:
  workflow_dispatch:
permissions:
  contents: read
jobs:
  check:
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: make gpu-check
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: gpu-check
          path: build/gpu-check.txt*
