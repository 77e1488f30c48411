PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint soak bench

demo: $(VENV)/.has-demo
	$(BIN)/station-agent demo $(DEMO)

test: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(PYTEST)

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The long forms of the fault tests.
soak: $(VENV)/.has-test
	STATION_SOAK=1 $(BIN)/pytest --timeout 0 tests/faults $(PYTEST)

bench: $(VENV)/.has-test
	$(BIN)/python -m benchmarks $(BENCH)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
