# Compiles the CUDA kernels, and runs them in the PTX emulator. It needs no GPU.
name: cuda
on: [push, pull_request]
permissions:
  contents: read
env:
  NAGSAMPLE_CUDA: "1"
  NAGSAMPLE_WERROR: "1"
  TORCH_CUDA_ARCH_LIST: "8.0;9.0"
  # The build for the CPU is a far smaller download, and the CUDA kernels do not link to torch.
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
jobs:
  check:
    runs-on: ubuntu-24.04
    container: nvidia/cuda:13.0.0-devel-ubuntu24.04
    timeout-minutes: 45
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends git python3-dev python3-venv
      - uses: actions/checkout@v4
      - run: make build
      - run: make test-emulator cuda-budgets
