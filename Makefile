# Each target sets up all that it needs in .venv, but gpu-check, which uses the installed torch.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -q
C_FILES = $(shell git ls-files -co --exclude-standard '*.c' '*.h' '*.cpp' '*.cu' '*.cuh')

.PHONY: demo test test-slow lint format sanitize bench gpu-check build clean

demo: build
	$(BIN)/nagsample demo $(FILE) --picture build/demo.png --force

test: build
	$(PYTEST) -n auto --maxprocesses 8 --dist worksteal -m "not slow"

test-slow: build
	$(PYTEST) -m slow

lint: .venv/requirements
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	find csrc/cpu -name '*.c' | xargs -P 2 -I {} $(BIN)/clang-tidy --quiet {} -- -std=c11 -Icsrc

format: .venv/requirements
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

clean:
	rm -rf build torch_nagsample/_native torch_nagsample/*.so
