# Each target sets up all that it needs in .venv or build, but gpu-check, which uses the installed torch.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -q
TRIALS ?= 1
EMULATOR := tools/ptx_emulator/run
ARM := aarch64-linux-gnu
# Without SVE, with which NumPy's products of matrices are wrong in qemu 7.
ARM_PYTHON := qemu-aarch64 -cpu neoverse-n1 -L /usr/$(ARM) $(CURDIR)/build/arm/bin/python
C_FILES = $(shell git ls-files -co --exclude-standard '*.c' '*.h' '*.cpp' '*.cu' '*.cuh')

# Compiling for CUDA takes minutes, and is of no use to these targets without a GPU.
ifeq ($(shell nvidia-smi -L 2>/dev/null | grep -c '^GPU'),0)
export NAGSAMPLE_CUDA ?= 0
endif

.PHONY: demo test test-slow test-peers test-portable test-arm test-emulator cuda-budgets lint \
	format sanitize docs wheels bench bench-cores bench-survey bench-terrain gpu-check build clean

demo: build
	$(BIN)/nagsample demo $(FILE) --picture build/demo.png --force

test: build
	$(PYTEST) -n auto --maxprocesses 8 --dist worksteal -m "not slow" --trials $(TRIALS)

test-slow: build
	$(PYTEST) -m slow

# torch_cluster and torch_scatter are built only for older versions of torch, so this has its own.
test-peers: build build/peers
	build/peers/bin/python -c 'import pyg_lib, torch_cluster, torch_scatter, pgeof, grid_graph, pycut_pursuit.cp_d0_dist'
	PDAL=$(CURDIR)/build/peers/bin/pdal $(PYTEST) tests/io/test_pdal.py
	build/peers/bin/python -m pytest -q tests/integration/test_peers.py tests/spt/test_stand_ins.py --trials $(TRIALS)
	build/peers/bin/python -m pytest -q tests/integration/test_peer_loaders.py --trials $(TRIALS)

build/peers:
	micromamba create -q -y -p $(CURDIR)/$@ -c conda-forge "pytorch=2.7.1=cpu*" pytorch_cluster \
		python=$$($(BIN)/python -c 'import sys; print("%d.%d" % sys.version_info[:2])') \
		pytorch_scatter pyg-lib pytorch_geometric pytest libpdal-core pip
	$@/bin/python -m pip install -q --no-build-isolation --no-binary pycut-pursuit,pygrid-graph \
		pycut-pursuit pygrid-graph pgeof

test-portable: build
	$(BIN)/python tools/portable.py

# These two need nvcc, but no GPU.
test-emulator: build
	$(EMULATOR) selftest
	$(EMULATOR) test
	$(EMULATOR) races $(addprefix tests/ops/,test_every_operator.py test_cuda_tiles.py test_cuda_teams.py \
		test_partition.py test_neighbors.py test_geometry.py)

cuda-budgets: build
	$(EMULATOR) budgets
	$(EMULATOR) registers

# In a copy of the sources, as the build is in place.
test-arm: build/arm/ready
	mkdir -p build/arm/source
	git ls-files -co --exclude-standard | xargs cp --parents -t build/arm/source
	cd build/arm/source && \
		CC=$(ARM)-gcc CXX=$(ARM)-g++ NAGSAMPLE_CUDA=0 $(ARM_PYTHON) setup.py -q build_ext --inplace && \
		$(ARM_PYTHON) -m pytest -q tests/ops tests/graph --backends cpu --trials 1 \
			--ignore-glob "tests/graph/test_pyg_*" -k "not (slow or large or beyond_2 or huge or real)"

build/arm/ready:
	micromamba create -q -y -p $(CURDIR)/build/arm --platform linux-aarch64 -c conda-forge python=3.13
	$(ARM_PYTHON) -m pip install -q --no-compile torch==2.7.1 numpy pytest "setuptools>=77"
	touch $@

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	find csrc/cpu -name '*.c' | xargs -P 2 -I {} $(BIN)/clang-tidy --quiet {} -- -std=c11 -Icsrc

format: .venv/lint
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(C_FILES)

sanitize: build
	PYTHONPATH=tests:tools $(BIN)/python -m sanitize

docs: build .venv/docs
	$(BIN)/sphinx-build -q -W --keep-going -E -d build/doctrees docs build/docs

wheels: .venv/release
	$(BIN)/python scripts/build_release.py $(ARGS)

bench: build/bench/ready
	build/bench/bin/python setup.py -q build_ext --inplace
	build/bench/bin/python -m benchmarks --table build/benchmark.md --chart build/speed.png $(ARGS)

bench-cores: build
	$(BIN)/python -m benchmarks.cores $(ARGS)

bench-survey: build
	$(BIN)/python -m benchmarks.survey $(ARGS)

bench-terrain: build build/pdal
	$(BIN)/python -m benchmarks.terrain --pdal build/pdal/bin/pdal $(ARGS)

build/pdal:
	micromamba create -q -y -p $(CURDIR)/$@ -c conda-forge libpdal-core

# Several peers are built only by conda-forge, and for an older torch. The default OpenBLAS there has
# threads of its own, which ignore torch's count and fight with torch's for the cores.
build/bench/ready: requirements-bench.txt
ifneq ($(shell command -v micromamba),)
	micromamba create -q -y -p $(CURDIR)/build/bench -c conda-forge python=3.11 "pytorch=2.7.1=cpu*" \
		pytorch_cluster pytorch_scatter pyg-lib pytorch_geometric open3d numpy=1.26 scipy pip \
		"libopenblas=*=*openmp*"
else
	$(PYTHON) -m venv build/bench
	build/bench/bin/pip install -q $$(grep ^torch== requirements-dev.txt) torch_geometric scipy
endif
	build/bench/bin/python -m pip install -q -r $<
	touch $@

gpu-check:
	PYTHONPATH="tools$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON) -m gpu_check $(ARGS)

# The build skips whatever has not changed.
build: .venv/requirements
	$(BIN)/python setup.py -q build_ext --inplace
	@cmp -s pyproject.toml .venv/installed || { \
		$(BIN)/pip install -q --no-build-isolation --no-deps -e . && cp pyproject.toml .venv/installed; }

# pip would compile to bytecode on one core, and much that is never imported. A few files are for a
# newer Python, and fail.
.venv/requirements: requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-compile -r $<
	$(BIN)/python -m compileall -qq -j0 -x '/(tests|ray/(data|llm|rllib|serve|train|tune))/' .venv/lib || true
	touch $@

.venv/lint .venv/docs .venv/release: .venv/%: requirements-%.txt .venv/requirements
	$(BIN)/pip install -q -r $<
	touch $@

clean:
	rm -rf build dist docs/api torch_nagsample/_native torch_nagsample/*.so
