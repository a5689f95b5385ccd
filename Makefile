PYTHON ?= python3
BIN := .venv/bin
# What `make demo` replays: a file with any data options, or the name of a built-in data set.
DATA ?= breast-cancer
# The folder of public data sets that `make bench` reads.
DATA_DIR ?= data

.PHONY: demo setup test lint chaos bench

demo: .venv/cloud
	$(BIN)/wearwire demo $(DATA)

setup: .venv/dev

test: .venv/dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: .venv/dev
	WEARWIRE_CHAOS_KILLS=60 $(BIN)/pytest -s --timeout 1800 tests/system/test_chaos.py

bench: .venv/bench
	$(BIN)/python -m benchmarks $(DATA_DIR) $(ONLY)

$(BIN)/pip:
	@$(PYTHON) .ci/check_system.py
	$(PYTHON) -m venv .venv

.venv/cloud .venv/dev .venv/bench: .venv/%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e ".[$*]"
	$(BIN)/python -m compileall -q */wearwire
	touch $@
