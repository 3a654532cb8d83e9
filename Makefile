PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
LOWEST = .venv-lowest

.PHONY: demo test test-long test-lowest lint docs

demo: $(VENV)/.installed
	mkdir -p demo
	$(BIN)/bayesmooth fit bayesmooth/datasets/faithful.csv --x eruptions --y waiting \
		--plot demo/faithful.png --band demo/faithful.csv --report demo/faithful.html
	@echo "Wrote demo/faithful.html, demo/faithful.png and demo/faithful.csv"

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q -n 2 -m "not long"

test-long: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q -n 2 -m long

# The tests that lean most on other libraries, with each dependency at its lower bound.
test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/python -m pytest -q -n 2 -m "not long" tests/reader tests/storage tests/results tests/model \
		tests/test_cli.py tests/test_process.py tests/test_reference.py tests/test_many.py \
		tests/test_distributed.py tests/test_sklearn.py

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-docs
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install -q uv
	$(LOWEST)/bin/uv pip install -q --python $(LOWEST)/bin/python --resolution lowest-direct \
		-e ".[test]"
	touch $@

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
