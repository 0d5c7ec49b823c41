MODEL     ?= HuggingFaceTB/SmolLM2-135M-Instruct
PRECISION ?= fp16
PROMPT    ?= Explain in two sentences why the sky is blue.
PYTHON    ?= python3
VENV      ?= .venv

GOLANGCI_LINT_VERSION := v2.15.0
OLDEST_ORT_VERSION    := 1.24.1
PYTHON_LINTERS        := ruff==0.17.8 mypy==2.5.0 types-setuptools types-tqdm
# The runtime's wheel needs the compiler's libraries, and doesn't say so.
INTEL_RUNTIME         := intel-opencl-rt==2026.2.1 intel-cmplr-lib-rt==2026.2.1

BIN           := $(VENV)/bin
PIP_INSTALL   := $(BIN)/python -m pip install --quiet --disable-pip-version-check
GOLANGCI_LINT := build/tools/$(GOLANGCI_LINT_VERSION)/golangci-lint
OLDEST_ORT    := build/tools/onnxruntime-$(OLDEST_ORT_VERSION)

export CGO_ENABLED := 1
export PROMPT

.PHONY: help demo test test-go test-c test-python test-nodes lint format bench wheel library device clean
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: device ## Download a small model and stream an answer (MODEL=, PRECISION=, PROMPT=)
	@$(BIN)/ort-cl generate "$(MODEL)" "$$PROMPT" $(if $(PRECISION),--precision $(PRECISION))

test: test-go test-c test-python test-nodes ## Run every test

# The GPU overlays' indexing is tested on a CPU runtime that has subgroups. Intel's is built for x86-64 only.
ifeq ($(shell uname -m),x86_64)
test-go test-nodes: $(VENV)/.intel
# It also compiles several times faster than PoCL, and each node test is a program.
test-nodes: export ORT_CL_LIBRARY ?= $(abspath $(VENV))/lib/libintelocl.so
test-go test-python: export ORT_CL_TEST_SUBGROUP_LIBRARY ?= $(abspath $(VENV))/lib/libintelocl.so
endif
test-go: device ## Run the Go tests
	@[ -n "$$ORT_CL_TEST_SUBGROUP_LIBRARY" ] || echo "Skipping the overlay tests: they need Intel's x86-64 CPU runtime"
	go test -timeout 30m ./...

test-c: device ## Run the C and C++ tests
	@command -v cmake >/dev/null || scripts/apt-install cmake
	@command -v c++ >/dev/null || scripts/apt-install g++
	@command -v pkg-config >/dev/null || scripts/apt-install pkg-config
	cmake -S . -B build/cmake
	cmake --build build/cmake
	ctest --test-dir build/cmake --output-on-failure --no-tests=error

test-python: device $(VENV)/.test $(OLDEST_ORT) ## Run the Python tests, and the plugin's on the oldest ONNX Runtime too
	$(BIN)/python -m pytest
	PYTHONPATH=$(abspath $(OLDEST_ORT)) $(BIN)/python -m pytest tests/test_plugin*.py

test-nodes: device $(VENV)/.test ## Run ONNX's node tests (ORT_CL_LIBRARY=libOpenCL.so.1 for the installed drivers)
	$(BIN)/python -m pytest -q tests/onnx_nodes.py

lint: $(GOLANGCI_LINT) $(VENV)/.lint ## Check formatting, lints and types
	@files=$$(gofmt -l $$(go list -f '{{.Dir}}/*.go' ./...)) && [ -z "$$files" ] || { echo "Run make format: $$files"; exit 1; }
	$(GOLANGCI_LINT) run ./...
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy

format: $(VENV)/.lint ## Format the Go and Python code
	go fmt ./...
	$(BIN)/ruff format .

bench: device ## Time language models with random weights (ARGS=--help)
	$(BIN)/python bench/llm.py $(ARGS)

wheel: $(BIN)/pip ## Build the wheel into dist/
	$(BIN)/python -m pip wheel --no-deps --wheel-dir dist .

library: ## Build build/libort_cl.so
	capi/build build/libort_cl.so

device: library $(VENV)/.llm ## Install PoCL, a CPU runtime, if there is no OpenCL device
	@$(BIN)/ort-cl devices >/dev/null 2>&1 || { scripts/apt-install pocl-opencl-icd && $(BIN)/ort-cl devices; }

clean: ## Remove what was built, but not the virtual environment
	rm -rf build dist

$(BIN)/pip:
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/apt-install python3-venv
	$(PYTHON) -m venv $(VENV)

$(VENV)/.llm $(VENV)/.test: $(VENV)/.%: pyproject.toml setup.py | $(BIN)/pip
	$(PIP_INSTALL) --editable '.[$*]'
	@touch $@

$(VENV)/.intel: Makefile | $(BIN)/pip
	$(PIP_INSTALL) $(INTEL_RUNTIME)
	@touch $@

$(VENV)/.lint: Makefile $(VENV)/.test
	$(PIP_INSTALL) $(PYTHON_LINTERS)
	@touch $@

$(OLDEST_ORT): | $(BIN)/pip
	$(PIP_INSTALL) --no-deps --target $@ onnxruntime==$(OLDEST_ORT_VERSION)

$(GOLANGCI_LINT):
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
