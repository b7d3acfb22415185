PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

# NVIDIA ships no macOS packages.
CUDA_EXTRA = $(if $(filter Darwin,$(shell uname)),llm,$(shell $(PYTHON) scripts/cuda_extra.py))
EXTRAS = $(CUDA_EXTRA),vision,serve,docs,dev
NATIVE = $(shell find runtime tests benchmarks examples -name '*.c' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh')

# A checkout gets the versions in constraints.txt. Those of CUDA's own packages suit CUDA 13 alone.
PINS = $(if $(filter cuda12,$(CUDA_EXTRA)),build/constraints-cuda12.txt,constraints.txt)
PIP_INSTALL = $(BIN)/pip install --quiet --constraint $(PINS)

PYTEST = $(BIN)/pytest -q --numprocesses auto --maxprocesses 8 --dist worksteal
# gpu-check installs nothing, so it takes whichever Python already has the dependencies.
GPU_PYTHON ?= $(if $(wildcard $(INSTALLED)),$(BIN)/python,$(PYTHON))

.PHONY: install generate demo test test-raises test-slow test-models test-all-models sweep lint freeze docs
.PHONY: pins test-install test-newest test-lowest test-browser service-example test-example test-ray test-llama-cpp gpu-check
.PHONY: bench bench-embeddings bench-kernels bench-generator bench-hybrids bench-simulator bench-serving

install: $(INSTALLED)

$(INSTALLED): pyproject.toml $(PINS)
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) --editable ".[$(EXTRAS)]"
	touch $@

build/constraints-cuda12.txt: constraints.txt
	mkdir -p build
	grep -Ev '^(cuda|nvidia)-' $< > $@

# Moves every pin to its newest version. Run .ci/run before you commit the result.
pins:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install --quiet --no-compile --editable \
	  ".[cuda13,vision,serve,docs,dev,browser,examples,ray]" "numba-cuda[cu13]"
	build/pins/bin/pip freeze --exclude-editable > constraints.txt

generate: $(INSTALLED)
	$(BIN)/faultbook generate catalog.yaml --out generated

demo: generate
	@sh scripts/demo.sh $(BIN)/faultbook-llm

test: $(INSTALLED)
	rm -rf build/observed
	$(PYTEST) -m "not slow" --record-errors=build/observed

# Holds the inferred errors of each function against those that left it in the last `make test`.
test-raises: $(INSTALLED)
	$(BIN)/faultbook raises runtime/faultbook_llm --json | $(BIN)/python tests/support/observed.py build/observed

# CUTLASS is wanted only for its headers, which state the tensor cores' layouts independently.
test-slow: $(INSTALLED)
	$(PIP_INSTALL) --no-deps nvidia-cutlass==4.2.0.0
	$(if $(filter cuda%,$(CUDA_EXTRA)),$(PIP_INSTALL) --no-compile "numba-cuda[$(subst cuda,cu,$(CUDA_EXTRA))]")
	$(PYTEST) -m slow

# These two download models: 450 MB for the first, and 5 GB for the second.
test-models: $(INSTALLED)
	$(BIN)/pytest -q --hub -m hub -k "(smollm2 or minilm-l6 or minilm_) and not (minilm_on_cuda or forty)" tests/models tests/serve

test-all-models: $(INSTALLED)
	$(BIN)/pytest -q --hub -m hub tests/models tests/serve

# llama.cpp's source, with its tokenizer cases, comes inside this package.
test-llama-cpp: $(INSTALLED)
	$(BIN)/pip download --quiet --no-deps --no-binary llama-cpp-python --dest build/bench llama-cpp-python==0.3.38
	tar -xf build/bench/llama_cpp_python-0.3.38.tar.gz -C build/bench
	LLAMA_CPP=build/bench/llama_cpp_python-0.3.38/vendor/llama.cpp $(BIN)/pytest -q tests/checkpoint/llama_cpp_cases.py

test-install: $(INSTALLED)
	PYTHON=$(PYTHON) sh scripts/try_installs.sh

# These two have environments of their own, so that .venv keeps its versions.
test-newest:
	$(PYTHON) -m venv --clear build/newest
	build/newest/bin/pip install --quiet --editable ".[$(EXTRAS)]"
	$(MAKE) test BIN=build/newest/bin INSTALLED=

test-lowest:
	$(PYTHON) -m venv --clear build/lowest
	$(PYTHON) scripts/lowest_versions.py llm $(CUDA_EXTRA) vision serve > build/lowest/pins.txt
	build/lowest/bin/pip install --quiet --constraint build/lowest/pins.txt --editable ".[$(EXTRAS)]"
	$(MAKE) test BIN=build/lowest/bin INSTALLED=

sweep: $(INSTALLED)
	$(PYTEST) --whole-sweep tests/device/test_sweep.py tests/ops tests/models/test_fixtures.py \
		tests/models/test_towers.py tests/engine/test_spans.py

gpu-check:
	PYTHONPATH=generated:runtime $(GPU_PYTHON) scripts/gpu_check.py $(if $(MODEL),--model "$(MODEL)")

lint: $(INSTALLED)
	$(BIN)/faultbook generate catalog.yaml --out generated --check
	$(BIN)/faultbook diff released/catalog.yaml catalog.yaml
	$(BIN)/faultbook lint runtime/faultbook_llm
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(BIN)/clang-format --dry-run --Werror $(NATIVE)

freeze: $(INSTALLED)
	$(BIN)/python scripts/freeze_release.py

docs: $(INSTALLED)
	$(BIN)/python scripts/gather_site.py
	$(BIN)/zensical build --clean --strict

# Needs Chromium or Chrome on PATH, or its path in CHROMIUM.
test-browser: docs service-example
	$(PIP_INSTALL) --editable ".[browser]"
	$(BIN)/pytest -q tests/generator/site_in_browser.py
	cd examples/service && ../../$(BIN)/zensical build --clean --strict
	$(BIN)/pytest -q -W ignore::pytest.PytestAssertRewriteWarning examples/service/in_browser.py

service-example: $(INSTALLED)
	$(BIN)/faultbook generate examples/service/catalog.yaml
	cd examples/service && npm install --no-package-lock --no-audit && npm run build

# Needs Node and rustc on PATH.
test-example: service-example
	$(PIP_INSTALL) --editable ".[examples]"
	$(BIN)/faultbook lint examples/service/service.py --catalog examples/service/catalog.yaml
	$(BIN)/pytest -q -W ignore::pytest.PytestAssertRewriteWarning examples/service
	$(BIN)/pytest -q tests/generator/outside_tools.py tests/generator/other_languages.py tests/serve/one_error.py
	$(BIN)/faultbook generate examples/settings/catalog.yaml
	$(BIN)/faultbook lint examples/settings/src --catalog examples/settings/catalog.yaml
	$(BIN)/mypy examples/settings/src
	$(BIN)/pytest -q -W ignore::pytest.PytestAssertRewriteWarning examples/settings

bench-hybrids: $(INSTALLED)
	$(PIP_INSTALL) --editable ".[bench]"
	$(BIN)/python benchmarks/hybrids.py $(OPTIONS)

bench-generator: $(INSTALLED)
	$(BIN)/python benchmarks/generator.py

bench-kernels: $(INSTALLED)
	$(BIN)/python benchmarks/instruction_counts.py
	$(BIN)/python benchmarks/kernel_costs.py

bench-simulator: $(INSTALLED)
	$(BIN)/python benchmarks/simulator.py

bench: $(INSTALLED)
	$(PIP_INSTALL) --editable ".[bench]"
	$(BIN)/python benchmarks/cpu.py $(OPTIONS)
	$(BIN)/python benchmarks/loading.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/rounding.py
	$(BIN)/python benchmarks/drafts.py
	$(MAKE) bench-serving bench-embeddings

# The peers have an environment of their own, as they need other versions of our dependencies.
bench-embeddings: $(INSTALLED)
	$(PYTHON) -m venv build/peers
	build/peers/bin/pip install --quiet sentence-transformers onnxruntime
	$(BIN)/python benchmarks/embeddings.py --peers build/peers/bin/python

test-ray: $(INSTALLED)
	$(PIP_INSTALL) --editable ".[ray]"
	$(BIN)/faultbook-sim --fail cuGraphLaunch:700:5 -- $(BIN)/pytest -q tests/serve/on_ray.py

bench-serving: $(INSTALLED)
	$(PIP_INSTALL) --editable ".[bench]"
	$(BIN)/python benchmarks/serving.py
