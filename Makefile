PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: test test-full lint demo bench clean

test: $(VENV)/.test
	$(BIN)/pytest -q -n 2

test-full: $(VENV)/.test $(VENV)/.full $(VENV)/.peers
	$(BIN)/pytest -q -n 2 -m ""

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(VENV)/.demo
	$(BIN)/python -m examples.demo

bench: $(VENV)/.test $(VENV)/.peers
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) build dist

$(VENV)/.package: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q "pip>=25.1"
	$(BIN)/pip install -q -e ".[onnx]"
	touch $@

# One stamp for each dependency group of pyproject.toml.
$(addprefix $(VENV)/.,demo test lint full peers): $(VENV)/.%: $(VENV)/.package
	$(BIN)/pip install -q --group $*
	touch $@
