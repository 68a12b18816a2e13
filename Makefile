# Each target sets up all that it needs in .venv, but gpu-check, which uses the installed torch.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -q
TRIALS ?= 2
C_FILES = $(shell git ls-files -co --exclude-standard '*.c' '*.h' '*.cpp' '*.cu' '*.cuh')

# Compiling for CUDA takes minutes, and is of no use to these targets without a GPU.
ifeq ($(shell nvidia-smi -L 2>/dev/null | grep -c '^GPU'),0)
export NAGSAMPLE_CUDA ?= 0
endif

.PHONY: demo test test-slow test-peers lint format sanitize bench gpu-check build clean

demo: build
	$(BIN)/nagsample demo $(FILE) --picture build/demo.png --force

test: build
	$(PYTEST) -n auto --maxprocesses 8 --dist worksteal -m "not slow" --trials $(TRIALS)

test-slow: build
	$(PYTEST) -m slow

# torch_cluster and torch_scatter are built only for older versions of torch, so this has its own.
test-peers: build build/peers
	build/peers/bin/python -c 'import torch_cluster, torch_scatter'
	PDAL=$(CURDIR)/build/peers/bin/pdal $(PYTEST) tests/io/test_pdal.py
	build/peers/bin/python -m pytest -q tests/integration/test_peers.py --trials $(TRIALS)

build/peers:
	micromamba create -q -y -p $(CURDIR)/$@ -c conda-forge "pytorch=2.7.1=cpu*" pytorch_cluster \
		python=$$($(BIN)/python -c 'import sys; print("%d.%d" % sys.version_info[:2])') \
		pytorch_scatter pytorch_geometric pytest libpdal-core

lint: .venv/linters
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	find csrc/cpu -name '*.c' | xargs -P 2 -I {} $(BIN)/clang-tidy --quiet {} -- -std=c11 -Icsrc

format: .venv/linters
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(C_FILES)

sanitize: build
	PYTHONPATH=tests $(BIN)/python -m sanitize

bench: build
	$(BIN)/python -m benchmarks $(ARGS)

gpu-check:
	PYTHONPATH="tests$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON) -m gpu_check $(ARGS)

# The build skips whatever has not changed.
build: .venv/requirements
	$(BIN)/python setup.py -q build_ext --inplace
	@cmp -s pyproject.toml .venv/installed || { \
		$(BIN)/pip install -q --no-build-isolation --no-deps -e . && cp pyproject.toml .venv/installed; }

.venv/requirements: requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements-dev.txt
	touch $@

.venv/linters: requirements-lint.txt .venv/requirements
	$(BIN)/pip install -q -r requirements-lint.txt
	touch $@

clean:
	rm -rf build torch_nagsample/_native torch_nagsample/*.so
