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
	$(BIN)/pip install --quiet --editable ".[$(CUDA_EXTRA),docs,dev]"
	touch $@

generate: $(INSTALLED)
	$(BIN)/faultbook generate catalog.yaml --out generated

test: $(INSTALLED)
	$(BIN)/pytest -q

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)
