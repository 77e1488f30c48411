# Each target sets up what it needs in .venv. Arguments go in DEMO, PYTEST and BENCH: make demo DEMO='--duration 30s'
VENV ?= .venv
BIN := $(VENV)/bin
IS_RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python $(IS_RECENT) && echo $$python && exit; done; echo python3)

.PHONY: demo test test-station lint soak bench

demo: $(VENV)/.has-demo
	@$(BIN)/station-agent demo $(DEMO)

test: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(PYTEST)

# A station on emulated 64-bit ARM, under systemd. It is slow, so it is no part of `test` or of CI. It needs Debian's
# mmdebstrap qemu-user-static qemu-system-arm qemu-utils e2fsprogs systemd nbdkit socat mosquitto git python3-venv.
test-station: $(VENV)/.has-test
	PATH="$$PATH:/usr/sbin" $(BIN)/pytest --timeout 0 -xvs --durations 0 --durations-min 5 tests/station/check_station.py $(PYTEST)

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The long forms of the fault tests, and of those that edit and feed an office's copies.
soak: $(VENV)/.has-test
	STATION_SOAK=1 $(BIN)/pytest --timeout 0 tests/faults tests/deploy/office/feeds/test_following.py \
		tests/deploy/office/page/test_review.py $(PYTEST)

bench: $(VENV)/.has-test
	$(BIN)/python -m benchmarks $(BENCH)

# Most of what is installed is never imported, so Python is left to compile the rest on first use.
unexport PYTHONDONTWRITEBYTECODE
$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	@echo "Installing station-agent[$*] into $(VENV). The first time, this takes a minute or so." >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable '.[$*]'
	@touch $@

# pip comes last, so an environment that was left half made is made again.
$(BIN)/pip:
	@$(PYTHON) $(IS_RECENT) || { \
		echo "station-agent needs Python 3.11 or newer, and $(PYTHON) is $$($(PYTHON) -V 2>/dev/null || echo not that)." \
			"Install one, and if need be name it: make PYTHON=/path/to/python3.11" >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip, venv' 2>/dev/null || { \
		echo "$(PYTHON) cannot make a virtual environment." \
			"On Debian, Ubuntu or Raspberry Pi OS: sudo apt install python3-venv" >&2; exit 1; }
	@$(PYTHON) -m venv $(VENV)
