PYTHON ?= python3
BIN := .venv/bin
# The tested PyTorch. To use another, run for example: make demo CONSTRAINTS=
CONSTRAINTS ?= -c constraints.txt

.PHONY: demo test test-all check docs benchmark

demo: .venv/installed
	$(BIN)/greyswan demo

test: .venv/installed
	$(BIN)/pytest

test-all: .venv/installed
	$(BIN)/pytest -m ""

check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed
	$(BIN)/mkdocs build

benchmark: .venv/installed .venv-peers/installed
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/solver.py --peer .venv-peers/bin/python

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(CONSTRAINTS) --editable ".[dev]"
	touch $@

.venv-peers/installed:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet exponax
	touch $@
