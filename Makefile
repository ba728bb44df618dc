PYTHON ?= python3
BIN := .venv/bin
# An older wheel is better than a newer release that needs a compiler.
INSTALL := $(BIN)/python -m pip install --quiet --prefer-binary --editable

.PHONY: reproduce test thesis lab

reproduce: .venv/installed
	$(BIN)/clickstream-mhmm reproduce --profile quick --out results

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q

thesis: .venv/installed
	$(BIN)/clickstream-mhmm reproduce --profile thesis --out results/thesis --publish figures

# Git ignores the copies, and one that is already there is kept.
lab: .venv/installed
	$(BIN)/clickstream-mhmm init my-notebooks
	$(BIN)/jupyter lab my-notebooks

# A .venv of another Python is replaced, so that a retry with PYTHON= takes effect.
.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or later is needed. Name one, as in: make PYTHON=python3.12"; exit 1; }
	@[ "$$($(BIN)/python -V 2>&1)" = "$$($(PYTHON) -V)" ] || rm -rf .venv
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) ".[dev]"
	touch $@
