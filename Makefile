PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export ORT_DISABLE_TELEMETRY ?= 1

.PHONY: test test-full test-transformers test-arm test-windows test-avx512 test-gpu gpu-report lint docs demo bench clean

test: $(VENV)/.test
	$(BIN)/pytest -q -n 2

test-full: $(VENV)/.test $(VENV)/.full $(VENV)/.trackers $(VENV)/.peers
	$(BIN)/pytest -q -n 2 -m ""
	$(MAKE) test-transformers

TRANSFORMERS := $(VENV)/transformers
test-transformers:
	$(MAKE) VENV=$(TRANSFORMERS) $(TRANSFORMERS)/.transformers
	$(TRANSFORMERS)/bin/pytest -q -m "" tests/processors tests/integrations/test_t*loader.py

# ARGS replaces the folders: make test-arm ARGS="tests/lang -x"
ARM_TESTS := tests/system tests/contract tests/codegen tests/lang tests/authoring tests/ops tests/runtime tests/vision tests/export
test-arm: $(VENV)/.package
	$(BIN)/python tools/arm_env.py
	build/arm/python -m pytest -q -n 2 --ignore-glob "*/test_cuda*.py" $(or $(ARGS),$(ARM_TESTS))

# The suite runs in a Windows Python under Wine. Then the host builds a wheel and a C program, and Wine runs those.
WINDOWS_TESTS := $(ARM_TESTS) tests/harness tests/stages tests/media tests/processors tests/models tests/cli \
	$(addprefix tests/test_,align_faces.py read_text.py registry.py other_packages.py docs.py demo.py)
test-windows: $(VENV)/.test
	$(BIN)/python tools/windows_env.py
	build/windows/python -m pytest -q -n 2 --ignore-glob "*/test_cuda*.py" $(or $(ARGS),$(WINDOWS_TESTS))
	LANEWISE_TEST_WINE=build/windows/wine-run $(BIN)/pytest -q -rs -m "" \
		tests/install/test_wine.py tests/export -k "wine or mingw"

# For a host without AVX-512. The tests record their calls, and an emulator replays them with that tier's machine code.
test-avx512: $(VENV)/.test
	rm -rf build/recordings
	LANEWISE_TEST_RECORDINGS=build/recordings $(BIN)/pytest -q -n 2 --ignore-glob "*/test_cuda*.py" \
		$(or $(ARGS),tests/ops tests/stress/test_requests.py)
	$(BIN)/python tools/bochs_replay.py build/recordings

# GPU_PYTHON names an interpreter that has the requirements already, and DEVICE another card: make test-gpu DEVICE=cuda:1
GPU_TESTS := $(wildcard tests/*/test_cuda*.py tests/ops/*/test_cuda*.py)
test-gpu: $(if $(GPU_PYTHON),,$(VENV)/.gpu)
	LANEWISE_TEST_DEVICE=$(or $(DEVICE),cuda) PYTHONPATH=src \
		$(or $(GPU_PYTHON),$(BIN)/python) -m pytest -q -rsf -m "" $(or $(ARGS),$(GPU_TESTS))

# Without a card: make gpu-report DEVICE=stand-in
gpu-report: $(if $(GPU_PYTHON),,$(VENV)/.test)
	PYTHONPATH=src $(or $(GPU_PYTHON),$(BIN)/python) -m tools.gpu_report $(or $(DEVICE),cuda)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/python -m zensical build --clean --strict

demo: $(VENV)/.demo
	$(BIN)/python -m examples.demo

bench: $(VENV)/.test $(VENV)/.peers $(VENV)/.engines
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) build dist site

$(VENV)/.package: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q "pip>=25.1"
	$(BIN)/pip install -q -e ".[onnx]"
	touch $@

# Without their requirements: ncnn's opencv-python overwrites the headless build, and OpenVINO's include telemetry.
$(VENV)/.engines: $(VENV)/.package
	$(BIN)/pip install -q --no-deps ncnn openvino
	touch $@

# It too requires opencv-python. What else it needs comes with supervision.
$(VENV)/.trackers: $(VENV)/.full
	$(BIN)/pip install -q --no-deps "trackers>=2.6"
	touch $@

# One stamp for each dependency group of pyproject.toml.
$(addprefix $(VENV)/.,demo test gpu lint docs full peers transformers): $(VENV)/.%: $(VENV)/.package
	$(BIN)/pip install -q --group $*
	touch $@
