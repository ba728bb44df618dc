PYTHON ?= python3
BIN := .venv/bin

.PHONY: reproduce test thesis lab

reproduce: .venv/installed
	$(BIN)/clickstream-mhmm reproduce --profile quick --out results

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q

thesis: .venv/installed
	$(BIN)/clickstream-mhmm reproduce --profile thesis --out results/thesis --publish figures

lab: .venv/installed
	$(BIN)/jupyter lab notebooks

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
