# Each target makes the virtual environment that it needs. Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PYTEST = $(BIN)/python -m pytest -n logical --dist loadfile

.PHONY: report test test-all lint docs

report: $(VENV)/.installed
	$(BIN)/pmbayes validate $(ARGS)

test: $(VENV)/.development
	$(PYTEST) -m "not slow and not thorough and not longest" $(ARGS)

test-all: $(VENV)/.development
	$(PYTEST) $(ARGS)

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy pmbayes models validation
	$(BIN)/lint-imports

docs: $(VENV)/.documentation
	$(BIN)/mkdocs build --strict

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("pmbayes needs Python 3.11 or later: make PYTHON=python3.13")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.development: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[stan,cluster,test,lint]"
	@touch $@ $(VENV)/.installed

$(VENV)/.documentation: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[docs]"
	@touch $@ $(VENV)/.installed
