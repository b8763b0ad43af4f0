# `make help` lists the targets. Those that observe need root: run them with sudo.
.DEFAULT_GOAL := help
.NOTPARALLEL:

BIN := .venv/bin
PYTHON ?= $(shell tools/find_python.sh)
# The shell looks for it, since make would do so before the recipe has installed it.
CLANG_FORMAT ?= $$(command -v clang-format-16 || echo clang-format)
C_SOURCES := $(wildcard probes/*.[ch] observer/capture/*.[ch])
ALL_C := $(C_SOURCES) $(wildcard bench/*.c tests/capture/*.c observer/capture/user_probes/include/*.h)
PROBES := observer/capture/observer.bpf.o
HARNESSES := $(patsubst %,.harnesses/%/.installed,harbor inspect mini-swe-agent swe-bench tools)
KERNELS ?= 6.1 6.12
PROBE_TESTS := $(patsubst %,tests/capture/test_%.py,processes files namespaces io_uring network streams 32_bit_programs)
KERNEL_TESTS := tests/runtimes/test_runtimes.py tests/capture/user_probes/test_example.py
KERNEL_TESTS += $(PROBE_TESTS) tests/capture/test_against_strace.py
ARM64_TESTS := tests/cli/test_demo.py tests/runtimes/test_runtimes.py::test_docker_with_runc $(PROBE_TESTS)
ARM64_TESTS += --deselect tests/capture/test_files.py::test_32_bit_calls_are_translated # written in x86 assembly
GUEST := $(BIN)/python -m tests.support.guest
GUEST_PYTEST := pytest --no-skips --verbose --timeout 1800
# Most tests wait on a sandbox, so more workers than cores are worth having.
WORKERS ?= $(shell echo $$(( $$(nproc) < 6 ? $$(nproc) + 2 : 8 )))
MYPY_IN = $(AS_OWNER) $(BIN)/mypy --python-executable .harnesses/$1/bin/python --cache-dir .harnesses/$1/mypy \
  --follow-imports silent
PYTEST = $(AS_ROOT) $(BIN)/pytest --no-skips --quiet

# Under sudo the checkout stays its owner's: the owner builds and lints, and gets back what root's tests leave.
ifeq ($(shell id -u):$(SUDO_UID),0:$(shell stat -c %u .))
AS_OWNER := runuser -u $(SUDO_USER) --
AS_ROOT := @trap 'find . -xdev -name .git -prune -o -uid 0 -exec chown -h $(SUDO_UID):$(SUDO_GID) {} +' EXIT; \
  trap 'exit 130' INT TERM;
endif

.PHONY: help demo test setup setup-tests probes proto docs pictures lint format test-harnesses test-deploy test-installs test-kernels test-engines test-arm64 test-vm bench engine engine-stop wheel clean root packages bytecode

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-15s %s\n", $$1, $$2 }' Makefile

demo: root .venv/.runtime $(PROBES) bytecode ## Install what is missing, then observe three scripted agents (root)
	@$(AS_ROOT) $(BIN)/observer demo

test: root lint setup-tests .harnesses/mini-swe-agent/.installed ## Install what is missing, then run the linters and the tests (root)
	$(PYTEST) --numprocesses $(WORKERS) --dist worksteal $(TESTS)

test-harnesses: root setup-tests $(HARNESSES) ## Run Harbor, Inspect AI, mini-swe-agent and SWE-bench, offline (root, slow)
	$(call MYPY_IN,inspect) observer/integrations/inspect_ai.py
	$(call MYPY_IN,harbor) --python-version 3.12 observer/integrations/harbor.py
	$(PYTEST) -m '' $(or $(TESTS),tests/integrations tests/trajectories)

test-deploy: root setup-tests ## Try deploy/ under systemd, Compose, containerd and a Kubernetes API server (root, slow)
	$(PYTEST) --timeout 1800 -m deploy $(or $(TESTS),tests/deploy)

test-kernels: root setup-tests ## Run the probe and runtime tests under Debian's kernels in QEMU (root, slow)
	$(AS_ROOT) printf '%s\n' $(KERNELS) | xargs --max-procs=0 -I{} bash -o pipefail -c \
	  '$(BIN)/python -m tests.support.headers {} && \
	  $(GUEST) {} $(GUEST_PYTEST) -m portable $(or $(TESTS),$(KERNEL_TESTS)) | sed --unbuffered "s/^/{}: /"'

test-engines: root setup-tests ## Try Docker and Podman under systemd, as root and rootless, in QEMU (root, slow)
	$(AS_ROOT) $(GUEST) --systemd debian-13 $(GUEST_PYTEST) -m systemd $(or $(TESTS),tests/guests/test_system_engines.py)

test-arm64: root setup-tests ## Run the demo and the probe tests on arm64, in QEMU (root, slow)
	@tools/install_packages.sh arm64
	$(AS_ROOT) $(GUEST) arm64 $(GUEST_PYTEST) -m portable $(or $(TESTS),$(ARM64_TESTS))

test-vm: root setup-tests ## Forward trials from VMs to an evaluator service, and kill some of the VMs (root, slow)
	$(PYTEST) --timeout 1800 -m vm $(or $(TESTS),tests/guests/test_vm_per_trial.py)

test-installs: root setup-tests ## Try the wheels on Ubuntu 22.04, conda's Python and Wine, and check the workflow (root, slow)
	@tools/install_packages.sh installs
	$(PYTEST) --timeout 1800 -m installs $(or $(TESTS),tests/install)

bench: root setup-tests ## Measure cost, speed and loss beside strace and bpftrace; PARTS="soak churn chaos" for long use (root, slow)
	@tools/install_packages.sh bench
	$(AS_ROOT) $(BIN)/python -m bench $(PARTS)

setup: .venv/.dev $(PROBES) bytecode ## Install the build tools, and the package with its development tools in .venv

setup-tests: root setup ## Also install what the tests need: packages, an engine, images and a kernel (root)
	@tools/install_packages.sh tests
	$(AS_ROOT) $(BIN)/python -m tests.prepare

probes: ## Compile the probes and the C library
	$(AS_OWNER) $(PYTHON) tools/compile.py

proto: ## Generate observer/v1 from proto/
	$(AS_OWNER) env PYTHON=$(PYTHON) tools/generate_proto.sh

docs: setup ## Generate the rules reference, the policy's JSON Schema and the manual's example output
	$(AS_OWNER) $(BIN)/observer policy explain --all > docs/rules.md
	$(AS_OWNER) $(BIN)/observer policy schema > docs/policy.schema.json
	$(AS_OWNER) $(BIN)/python -m tests.support.manual

pictures: root setup-tests ## Remake the pictures in docs/images from real containers (root)
	$(AS_ROOT) $(BIN)/python -m tests.support.pictures

lint: setup ## Check style, types, import order, the protocol, and the probes for arm64
	@tools/install_packages.sh lint
	$(AS_OWNER) $(BIN)/ruff check --quiet .
	$(AS_OWNER) $(BIN)/ruff format --quiet --diff .
	$(AS_OWNER) $(BIN)/mypy
	$(AS_OWNER) $(BIN)/lint-imports --no-logo
	$(AS_OWNER) $(CLANG_FORMAT) --dry-run --Werror $(ALL_C)
	$(AS_OWNER) $(BIN)/buf lint proto
	$(AS_OWNER) $(BIN)/python tools/check_generated.py
	$(AS_OWNER) $(BIN)/python tools/compile.py --arch arm64 --out build/arm64

format: setup ## Format the Python and C sources
	@tools/install_packages.sh lint
	$(AS_OWNER) $(BIN)/ruff check --quiet --select I --fix .
	$(AS_OWNER) $(BIN)/ruff format --quiet .
	$(AS_OWNER) $(CLANG_FORMAT) -i $(ALL_C)

engine: root setup-tests ## Keep the tests' Docker engine running, and print how to reach it (root)
	@$(AS_ROOT) $(BIN)/python -m tests.support.engine up

engine-stop: root ## Stop that engine, once no test run uses it (root)
	@$(AS_ROOT) $(BIN)/python -m tests.support.engine down

wheel: setup ## Build the manylinux wheel, the pure wheel and the source archive in dist/
	@$(AS_OWNER) $(BIN)/python tools/build_wheels.py

clean: ## Remove what was built, except .venv
	rm -rf build dist $(PROBES) observer/capture/*.so .hypothesis .*_cache

root:
	@[ $$(id -u) = 0 ] || { echo "make $(MAKECMDGOALS) needs root: run \`sudo make $(MAKECMDGOALS)\`" >&2; exit 1; }

packages:
	@PYTHON='$(PYTHON)' tools/install_packages.sh build

# As pip does for a wheel. Where Python may not write bytecode itself, every start would compile the package anew.
bytecode: | $(BIN)/pip
	@$(AS_OWNER) $(BIN)/python -m compileall -q observer

$(BIN)/pip: | packages
	$(AS_OWNER) $(or $(PYTHON),$(error no Python 3.11 or newer was found: install one, or name it with PYTHON=)) -m venv .venv

.venv/.runtime .venv/.dev: pyproject.toml | $(BIN)/pip
	$(AS_OWNER) $(BIN)/pip install --quiet --editable '.$(if $(filter %.dev,$@),[dev])'
	@$(AS_OWNER) touch .venv/.runtime $@

.harnesses/%/.installed: pyproject.toml tools/install_harness.sh | .venv/.dev
	@$(AS_OWNER) tools/install_harness.sh $*

$(PROBES): $(C_SOURCES) tools/compile.py tools/toolchain.py | $(BIN)/pip
	$(AS_OWNER) $(BIN)/python tools/compile.py
