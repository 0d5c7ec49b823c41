MODEL     ?= HuggingFaceTB/SmolLM2-135M-Instruct
PRECISION ?= fp16
PROMPT    ?= Explain in two sentences why the sky is blue.
PYTHON    ?= python3
VENV      ?= .venv

GOLANGCI_LINT_VERSION := v2.15.0
OLDEST_ORT_VERSION    := 1.24.1
SERVER_CLIENTS        := openai==3.76.1 openai-agents==0.30.0 jsonschema
PYTHON_LINTERS        := ruff==0.17.8 mypy==2.5.0 types-setuptools types-tqdm
# The runtime's wheel needs the compiler's libraries, and doesn't say so.
INTEL_RUNTIME         := intel-opencl-rt==2026.2.1 intel-cmplr-lib-rt==2026.2.1
# Packages that are built on onnxruntime. HEAVY=1 adds optimum, which brings PyTorch, and piper's own test.
PACKAGES := magika==1.0.3 fastembed==0.10.0 piper-tts==1.8.0 faster-whisper==1.2.1 $(if $(HEAVY),optimum-onnx==0.1.0)
# Programs that `ort-cl launch` is tried on, and an ONNX Runtime from before plugins.
LAUNCHED := sherpa-onnx==2.0.4 onnxruntime-genai==0.18.0 rapidocr==3.10.0 scikit-learn==1.9.1 skl2onnx==1.20.0
TOO_OLD_ORT_VERSION := 1.22.0
# What the model families are compared with, and exported by.
ORIGINALS := torch==2.16.0 transformers==5.27.1 accelerate==1.16.0 peft==0.22.0 onnxruntime-genai==0.18.0 onnx-ir==1.2.0
# Zig's C compiler links against an older glibc than the machine has.
WHEEL_TOOLS := auditwheel build patchelf ziglang==0.15.2
WHEEL_GLIBC := 2.28
MINGW       := x86_64-w64-mingw32

BIN           := $(VENV)/bin
PYTEST_FLAGS  := -q --numprocesses auto --maxprocesses 8 --dist worksteal
PYTEST        := $(BIN)/python -m pytest $(PYTEST_FLAGS)
PIP_INSTALL   := $(BIN)/python -m pip install --quiet --disable-pip-version-check
GOLANGCI_LINT := build/tools/$(GOLANGCI_LINT_VERSION)/golangci-lint
OLDEST_ORT    := build/tools/onnxruntime-$(OLDEST_ORT_VERSION)
TOO_OLD_ORT   := build/tools/onnxruntime-$(TOO_OLD_ORT_VERSION)
# Intel's runtime is built for x86-64 only. A target that sets ORT_CL_LIBRARY to it must list it before `device`.
INTEL         := $(if $(filter x86_64,$(shell uname -m)),$(VENV)/.intel)

export CGO_ENABLED := 1
export PROMPT

.PHONY: help demo test test-go test-c test-python test-long test-installed test-nodes test-serve test-ray test-packages test-launch test-families test-llama-cpp test-exports test-wheel test-devices test-portable test-rusticl test-arm64 test-all lint format bench wheel wheel-windows test-windows library device loader c-tools checkers clean
# Two runs of pip can't share an environment. Only `test` runs targets side by side, once everything is installed.
ifndef SIDE_BY_SIDE
.NOTPARALLEL:
endif

# Makes the target's folder an environment that has the given packages, and after them those of $(VENV).
define layered-venv
$(BIN)/python -m venv --without-pip $(@D)
$(BIN)/python -c 'import site; print(site.getsitepackages()[0])' >"$$(echo $(@D)/lib/python*/site-packages)/shared.pth"
$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile $(1)
endef

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: device ## Download a small model and stream an answer (MODEL=, PRECISION=, PROMPT=)
	@$(BIN)/ort-cl generate "$(MODEL)" "$$PROMPT" $(if $(PRECISION),--precision $(PRECISION)) </dev/null

# The Go tests and the C tests each leave a core idle much of the time. Some Python tests need the machine to themselves.
test: device $(INTEL) c-tools $(VENV)/.test ## Run the Go, C and Python tests
	@echo "Running the Go, C and ONNX node tests side by side. Each reports when it ends, after some minutes."
	@$(MAKE) --no-print-directory --jobs 3 --output-sync=line SIDE_BY_SIDE=1 test-go test-c test-nodes
	@$(MAKE) --no-print-directory test-python

# The GPU overlays' indexing is tested on a CPU runtime that has subgroups.
ifdef INTEL
# Intel's also compiles several times faster than PoCL. ORT_CL_LIBRARY=libOpenCL.so.1 tests the installed drivers instead.
test-nodes test-python test-long test-launch test-serve test-families test-llama-cpp: export ORT_CL_LIBRARY ?= $(abspath $(VENV))/lib/libintelocl.so
test-go test-python test-long test-devices test-portable test-all: export ORT_CL_TEST_SUBGROUP_LIBRARY ?= $(abspath $(VENV))/lib/libintelocl.so
endif
test-go test-devices test-all: export ORT_CL_TEST_TALLY := $(abspath build/tally)
test-go: device loader $(INTEL) ## Run the Go tests
	@[ -n "$$ORT_CL_TEST_SUBGROUP_LIBRARY" ] || echo "Skipping the overlay tests: they need Intel's x86-64 CPU runtime"
	rm -f build/tally
	go test -count 1 -timeout 30m ./...

test-devices: checkers test-go ## Also run each kernel family in every setting and under Oclgrind, and count the capabilities tested
	PYTHON=$(BIN)/python scripts/test-devices quick

test-portable: export ORT_CL_TEST_PORTABLE := 1
test-portable: export ORT_CL_TEST_OCLOC := $(abspath build/tools/ocloc)
test-portable: device loader $(INTEL) $(VENV)/.test build/tools/ocloc/usr/bin/ocloc ## Run the matrix units on stand-ins, and build for Intel's and AMD's GPUs
	@[ -e /usr/lib/clc/gfx1201-amdgcn--.bc ] && command -v clang-22 >/dev/null || scripts/apt-install clang-22 libclc-22
	go test -count 1 -timeout 30m ./clbackend -run 'Matrix|DotProducts|AnotherLayout|VendorsCompilers'
	ORT_CL_LIBRARY=$(abspath $(VENV))/lib/libintelocl.so $(PYTEST) tests/int8_instructions.py

test-rusticl: library build/families/.installed ## Run language models on Mesa's rusticl (ALL=1 for every model, form and family)
	PYTHON=$(BIN)/python scripts/test-rusticl -m pytest -q tests/test_models.py tests/test_llm.py tests/test_forms.py \
	  -k '$(if $(ALL),standalone and public_model or a_prompt_a_continuation or a_padded_prompt,a_prompt_a_continuation and qwen2_int4_cuda)'
	PYTHON=$(BIN)/python scripts/test-rusticl -m pytest -q tests/test_exact_values.py -k comparisons
	PYTHON=build/families/bin/python scripts/test-rusticl -m pytest -q tests/families/test_checkpoints.py \
	  -k 'alone_and_beside $(if $(ALL),,and (lfm2 or qwen3_5 or qwen3_moe))'

build/tools/ocloc/usr/bin/ocloc:
	scripts/unpack-debian build/tools/ocloc bookworm intel-opencl-icd

test-arm64: ## Build for arm64, and run a model under qemu
	scripts/test-arm64

test-all: checkers test test-long test-arm64 ## Run every device test in every setting, and fail every call of the driver (hours)
	PYTHON=$(BIN)/python scripts/test-devices all
	ORT_CL_TEST_EVERY_CALL=1 $(PYTEST) tests/test_devices.py

test-c: device c-tools ## Run the C and C++ tests
	cmake -S . -B build/cmake
	MAKEFLAGS=--silent cmake --build build/cmake
	MAKEFLAGS= ctest --test-dir build/cmake --output-on-failure --no-tests=error

# The workers share what they compile and convert, and it is new for each run of test-python.
test-python test-long test-serve test-families: export ORT_CL_TEST_CACHE := $(abspath build/test-cache)
test-python: $(INTEL) device $(VENV)/.test c-tools ## Run the Python tests, the manual's samples among them
	rm -rf build/test-cache
	$(PYTEST) -m 'not long'

test-long: $(INTEL) device $(VENV)/.test $(OLDEST_ORT) c-tools ## Run the race detector, the soak, driver faults, speech models, more random graphs and the oldest ONNX Runtime
	go test -count 1 -race -run 'Threads|Closing' .
	$(PYTEST) -m long
	ORT_CL_TEST_SEEDS=6:60 $(PYTEST) tests/test_random_graphs.py
	PYTHONPATH=$(abspath $(OLDEST_ORT)) $(PYTEST) tests/test_plugin*.py

test-installed: device loader $(VENV)/.test ## Run a language model, sampling and real models on the installed drivers
	$(PYTEST) tests/test_llm.py tests/test_generation.py tests/test_models.py \
	  -k 'generators_logits and qwen2_int4_cuda or exact_distribution or standalone and (magika or tiny_gpt2 or case_that)'

test-nodes: $(INTEL) device $(VENV)/.test ## Run ONNX's node tests
	$(PYTEST) tests/onnx_nodes.py

test-serve: $(INTEL) device $(VENV)/.clients ## Run OpenAI's client, an agent and a soak against `ort-cl serve`
	$(PYTEST) --dist loadfile tests/serving

test-ray: device $(VENV)/.clients $(VENV)/.ray ## Run the tests of scaling out, on a local Ray cluster
	@command -v curl >/dev/null || scripts/apt-install curl
	$(BIN)/python -m pytest tests/scaling

# They pin their own dependencies, so they get an environment of their own.
test-packages: device ## Run packages from PyPI on ort_cl and on onnxruntime (HEAVY=1 for all)
	$(PYTHON) -m venv build/packages
	build/packages/bin/pip install --quiet pytest onnx jinja2 safetensors $(PACKAGES)
	build/packages/bin/python -m pytest tests/packages $(if $(HEAVY),,-m 'not heavy')

test-launch: export ORT_CL_TEST_OLDEST_ORT := $(abspath $(OLDEST_ORT))
test-launch: export ORT_CL_TEST_TOO_OLD_ORT := $(abspath $(TOO_OLD_ORT))
test-launch: $(INTEL) device $(VENV)/.test $(OLDEST_ORT) $(TOO_OLD_ORT) build/launch/.installed c-tools ## Run other people's programs under ort-cl launch
	PYTHONPATH=$(abspath python):$(abspath tests/launch) build/launch/bin/python -m pytest -p launching $(PYTEST_FLAGS) tests/launch

build/launch/.installed: Makefile $(VENV)/.test
	@command -v npm >/dev/null || scripts/apt-install nodejs npm
	$(call layered-venv,$(LAUNCHED))
	npm install --prefix build/launch --silent --ignore-scripts onnxruntime-node@1.31.1
	@touch $@

test-families: $(INTEL) device build/families/.installed ## Compare each model family with transformers, and select kernels for real shapes
	go test -count 1 ./clbackend -run TestRealShapes -shapes=check
	build/families/bin/python -m pytest $(PYTEST_FLAGS) tests/families

build/families/.installed: Makefile $(VENV)/.test
	$(call layered-venv,$(ORIGINALS))
	@touch $@

test-llama-cpp: $(INTEL) device $(VENV)/.test build/tools/llama.cpp ## Compare token ids and perplexity with llama.cpp's (needs micromamba)
	PATH="$(abspath build/tools/llama.cpp/bin):$$PATH" $(BIN)/python -m pytest -q -s tests/llama_cpp

build/tools/llama.cpp:
	micromamba create --quiet --yes --prefix $(abspath $@) --channel conda-forge 'llama.cpp=*=cpu*'

test-exports: device ## Export small models with PyTorch and optimum, and check that they are right and fused
	$(PYTHON) -m venv build/exports
	build/exports/bin/pip install --quiet pytest jinja2 onnxruntime onnxscript optimum-onnx
	build/exports/bin/python -m pytest tests/exports

test-wheel: device wheel ## Install the wheel in a clean environment, and generate with it
	PYTHON=$(PYTHON) scripts/test-install dist/*manylinux*.whl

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

wheel: $(BIN)/pip ## Build the sdist, and from it a wheel for glibc 2.28 or later, into dist/
	$(PIP_INSTALL) $(WHEEL_TOOLS)
	rm -rf dist build/wheel
	CC="$$($(BIN)/python -c 'import ziglang; print(ziglang.__path__[0])')/zig cc -target $$(uname -m)-linux-gnu.$(WHEEL_GLIBC)" \
	  $(BIN)/python -m build --outdir build/wheel
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --strip --plat manylinux_$(subst .,_,$(WHEEL_GLIBC))_$$(uname -m) --only-plat \
	  --wheel-dir dist build/wheel/*.whl
	cp build/wheel/*.tar.gz dist

# Without paths in its objects, Go compiles once for the wheel, the archive and the tests.
wheel-windows test-windows: export GOFLAGS := -trimpath
wheel-windows: $(BIN)/pip c-tools ## Cross-build the wheel and the C archive for Windows, into dist/
	@command -v $(MINGW)-g++ >/dev/null || scripts/apt-install g++-mingw-w64-x86-64-win32
	$(PIP_INSTALL) build
	rm -rf build/wheel-windows
	GOOS=windows GOARCH=amd64 CC=$(MINGW)-gcc $(BIN)/python -m build --outdir build/wheel-windows
	cmake -S . -B build/wheel-windows/cmake -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_C_COMPILER=$(MINGW)-gcc
	cmake --build build/wheel-windows/cmake
	cmake --install build/wheel-windows/cmake --prefix build/wheel-windows/ort_cl
	cd build/wheel-windows && cp ../../LICENSE ort_cl && cmake -E tar cf ort_cl-win_amd64.zip --format=zip ort_cl
	mkdir -p dist && cp build/wheel-windows/*.whl build/wheel-windows/*.zip dist

test-windows: $(INTEL) device wheel-windows ## Install those under Wine, try every way in, and run Go's tests (needs micromamba; NODES=1 adds ONNX's)
	OCL_ICD_VENDORS=$${OCL_ICD_VENDORS:-$(abspath $(VENV))/lib/libintelocl.so} PYTHON=$(BIN)/python \
	  scripts/test-windows build/wheel-windows/*.whl build/wheel-windows/*.zip

library: ## Build build/libort_cl.so, and the loader library beside it
	capi/build build/libort_cl.so

device: library $(VENV)/.serve ## Install PoCL, a CPU runtime, if there is no OpenCL device
	@$(BIN)/ort-cl devices >/dev/null 2>&1 || { scripts/apt-install pocl-opencl-icd && $(BIN)/ort-cl devices; }

# The library finds drivers without Khronos's loader, but some tests call OpenCL themselves.
loader:
	@$(PYTHON) -c 'import ctypes; ctypes.CDLL("libOpenCL.so.1")' 2>/dev/null || scripts/apt-install ocl-icd-libopencl1

c-tools: loader
	@command -v cmake >/dev/null || scripts/apt-install cmake
	@command -v c++ >/dev/null || scripts/apt-install g++
	@command -v pkg-config >/dev/null || scripts/apt-install pkg-config

checkers:
	@[ -e /usr/include/CL/cl_icd.h ] || scripts/apt-install opencl-c-headers
	@command -v oclgrind >/dev/null || scripts/apt-install oclgrind
	@[ -e /etc/OpenCL/vendors/pocl.icd ] || scripts/apt-install pocl-opencl-icd

clean: ## Remove what was built, but not the virtual environment
	rm -rf build dist

$(BIN)/pip:
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/apt-install python3-venv
	$(PYTHON) -m venv $(VENV)

$(VENV)/.serve $(VENV)/.test $(VENV)/.ray: $(VENV)/.%: pyproject.toml setup.py | $(BIN)/pip
	$(PIP_INSTALL) --editable '.[$*]'
	@touch $@

$(VENV)/.intel: Makefile | $(BIN)/pip
	$(PIP_INSTALL) $(INTEL_RUNTIME)
	@touch $@

$(VENV)/.clients: Makefile $(VENV)/.test
	$(PIP_INSTALL) $(SERVER_CLIENTS)
	@touch $@

$(VENV)/.lint: Makefile $(VENV)/.test
	$(PIP_INSTALL) $(PYTHON_LINTERS)
	@touch $@

$(OLDEST_ORT) $(TOO_OLD_ORT): build/tools/onnxruntime-%: | $(BIN)/pip
	$(PIP_INSTALL) --no-deps --no-compile --target $@ onnxruntime==$*

$(GOLANGCI_LINT):
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
