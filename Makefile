PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint floors

install: .venv/.installed

demo: install
	$(BIN)/slidescribe demo

test: .venv/.installed-dev
	$(BIN)/pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests, with the oldest release of each dependency that pyproject.toml allows. ARGS go to pytest.
floors: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --clear --python $(BIN)/python .venv-floors
	$(BIN)/uv pip install --python .venv-floors --resolution lowest-direct --editable ".[dev]"
	.venv-floors/bin/pytest $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip

.venv/.installed: pyproject.toml package-lock.json | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/.installed-dev: pyproject.toml package-lock.json | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[dev]"
	$(BIN)/python -m compileall -q src
	touch $@ .venv/.installed
