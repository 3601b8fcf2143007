# make demo    train on real data, serve the model and call it
# make test    lint, check types and run every test
# make docs    regenerate the catalogue and the manual's reference tables
# make stubs   regenerate the gRPC stubs from proto/
#
# Each installs what it needs into .venv and .tools. None needs root or changes the system, so the
# tests' Chromium and curl are yours to install.

# ONNX Runtime's build: cpu or gpu. The two cannot share an environment, so delete .venv to switch.
RUNTIME ?= cpu
PYTHON ?= $(shell for python in python3 python3.11 python3.12 python3.13; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)

BIN := .venv/bin
TOOLS := $(CURDIR)/.tools

# pip compiles bytecode on one core, which is most of its time; compileall takes them all. It fails on the
# few files that packages ship for other Pythons, which pip passes over too.
INSTALL := $(BIN)/python -m pip install --no-compile --constraint constraints.txt --editable
COMPILE := $(BIN)/python -m compileall -qq -j0 -x '/site-packages/.*/tests/' .venv/lib || true

export ORT_DISABLE_TELEMETRY := 1
# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs stubs chromium redis-server redis-from-apt redis-from-conda

demo: .venv/installed-demo
	$(BIN)/latentry demo

test: chromium lint redis-server
	$(BIN)/python -m pytest -n 2 --dist loadgroup

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright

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

# A real browser for the tests of the console and the reports, by the names that tests/support/browser.py knows

chromium:
	@command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| { echo "The tests need Chromium on the PATH, as chromium, chromium-browser or google-chrome; install it" \
			"with \`sudo apt-get install chromium\` or your system's like, and run this again." >&2; exit 1; }

# A real Redis for the tests, which look on the PATH and then in .tools/bin

redis-server:
	@redis-server --version 2>/dev/null || "$(TOOLS)/bin/redis-server" --version 2>/dev/null \
		|| { command -v apt-get >/dev/null && $(MAKE) redis-from-apt; } \
		|| { test -n "$(CONDA)" && $(MAKE) redis-from-conda; } \
		|| { echo "The tests need redis-server on the PATH; install it with \`brew install redis\`," \
			"\`sudo apt-get install redis-server\` or your system's like, and run this again." >&2; exit 1; }

# apt needs no root to download into folders of ours. It takes the libraries that the system lacks, too.
APT := apt-get -qq -o Debug::NoLocking=1 -o Dir::State::Lists="$(TOOLS)/apt/lists" -o Dir::Cache="$(TOOLS)/apt" \
	-o APT::Sandbox::User=$(shell id -un)

redis-from-apt:
	mkdir -p .tools/apt/lists/partial .tools/apt/archives/partial .tools/bin
	$(APT) update
	$(APT) install --yes --download-only --reinstall --no-install-recommends redis-server redis-tools
	for package in .tools/apt/archives/*.deb; do dpkg-deb --extract $$package .tools/debian; done
	rm -r .tools/apt
	printf '#!/bin/sh\nusr=$$(dirname "$$0")/../debian/usr\nLD_LIBRARY_PATH=%s exec %s "$$@"\n' \
		'$$(echo "$$usr"/lib/*-linux-*)' '"$$usr/bin/redis-server"' > .tools/bin/redis-server
	chmod +x .tools/bin/redis-server
	.tools/bin/redis-server --version

CONDA = $(shell command -v micromamba || command -v mamba || command -v conda)

redis-from-conda:
	"$(CONDA)" create --yes --quiet --prefix "$(TOOLS)/conda" --override-channels --channel conda-forge redis-server
	mkdir -p .tools/bin
	ln -sf ../conda/bin/redis-server .tools/bin/redis-server
	.tools/bin/redis-server --version
