# make demo    train on real data, serve the model and call it
# make test    lint, check types and run every test
# make tools   fetch Redis, Chromium and curl for the tests, where the system lacks them
# make docs    regenerate the catalogue and the manual's reference tables
# make stubs   regenerate the gRPC stubs from proto/
#
# Each installs what it needs into .venv and .tools. None needs root or changes the system.

# ONNX Runtime's build: cpu or gpu. The two cannot share an environment, so delete .venv to switch.
RUNTIME ?= cpu
PYTHON ?= $(shell for python in python3 python3.11 python3.12 python3.13 python3.14; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)

BIN := .venv/bin

# pip compiles bytecode on one core, which is most of its time; compileall takes them all. It fails on the
# few files that packages ship for other Pythons, which pip passes over too.
INSTALL := $(BIN)/python -m pip install --no-compile --constraint constraints.txt --editable
COMPILE := $(BIN)/python -m compileall -qq -j0 -x '/site-packages/.*/tests/' .venv/lib || true

export ORT_DISABLE_TELEMETRY := 1
# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs stubs tools

demo: .venv/installed-demo
	$(BIN)/latentry demo

test: lint tools
	$(BIN)/python -m pytest -n 2 --dist loadgroup

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/pyright

tools: .venv/installed-dev
	tests/fetch_programs.sh

docs: .venv/installed-dev
	$(BIN)/python docs/generate.py

stubs: .venv/installed-dev
	$(BIN)/python -m latentry.api.stubs proto api/stubs

# Python packages

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "Latentry needs Python 3.11 or newer; install it, or pass PYTHON=PATH." >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed-demo: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[$(RUNTIME),train]"
	$(COMPILE)
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[$(RUNTIME),train,hub,dev]"
	$(COMPILE)
	@touch $@ .venv/installed-demo
