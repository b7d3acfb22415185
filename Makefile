PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

# NVIDIA ships no macOS packages.
CUDA_EXTRA = $(if $(filter Darwin,$(shell uname)),llm,$(shell $(PYTHON) scripts/cuda_extra.py))
NATIVE = $(shell find runtime -name '*.c' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh')

.PHONY: install generate test lint

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[$(CUDA_EXTRA),vision,docs,dev]"
	touch $@

generate: $(INSTALLED)
	$(BIN)/faultbook generate catalog.yaml --out generated

test: $(INSTALLED)
	$(BIN)/pytest -q -m "not slow"

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

.PHONY: check-catalog docs test-browser test-example bench-generator

check-catalog: $(INSTALLED)
	$(BIN)/faultbook generate catalog.yaml --out generated --check
	$(BIN)/faultbook lint runtime/faultbook_llm

docs: $(INSTALLED)
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

# Needs Chromium or Chrome on PATH, or its path in CHROMIUM.
test-browser: docs
	$(BIN)/pip install --quiet --editable ".[browser]"
	$(BIN)/pytest -q tests/generator/site_in_browser.py

test-example: $(INSTALLED)
	$(BIN)/faultbook generate examples/settings/catalog.yaml
	$(BIN)/faultbook lint examples/settings/src --catalog examples/settings/catalog.yaml
	$(BIN)/mypy examples/settings/src
	$(BIN)/pytest -q examples/settings

bench-generator: $(INSTALLED)
	$(BIN)/python benchmarks/generator.py

.PHONY: test-slow bench-simulator

# Only CuTe's headers are wanted of nvidia-cutlass, not what its Python code depends on.
test-slow: $(INSTALLED)
	$(BIN)/pip install --quiet --no-deps nvidia-cutlass==4.2.0.0
	$(BIN)/pytest -q -m slow

bench-simulator: $(INSTALLED)
	$(BIN)/python benchmarks/simulator.py
