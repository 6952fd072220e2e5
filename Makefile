STUDY ?= default
PEERS ?= .tools/peers
DIST ?= dist
MARKET_WORKSPACE ?= .tools/market
PYTHON_VERSION := $(shell cat .python-version)
# The interpreter of .venv: a version, which uv finds or downloads, or a path.
PYTHON ?= $(PYTHON_VERSION)
PEERS_PYTHON ?= $(PYTHON)
BIN := .venv/bin
UV := .tools/uv/bin/uv
export UV_SYSTEM_CERTS := 1

.PHONY: run setup install test bench lint docs lock dist market-model check-venv

run: setup
	$(BIN)/moodvane run --study $(STUDY)

setup: install
	$(BIN)/moodvane init .

# The second make sees whether check-venv deleted the environment.
install: check-venv
	@$(MAKE) --no-print-directory --silent .venv/.installed

test: setup
	$(BIN)/pytest -n 2 $(if $(SLOW),--slow)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/generate.py

dist: | $(UV)
	rm -f $(DIST)/moodvane-* $(DIST)/gensim-*
	$(UV) build --quiet --python $(PYTHON) --out-dir $(DIST)
	$(UV) build --quiet --python $(PYTHON) --out-dir $(DIST) --wheel tools/gensim

# Retrains builtin:market from the corpus in the package. Commit the result as seldom as possible.
market-model: install
	rm -rf $(MARKET_WORKSPACE)
	$(BIN)/moodvane init $(MARKET_WORKSPACE) --example market
	cd $(MARKET_WORKSPACE) && $(abspath $(BIN))/moodvane run
	mkdir -p src/moodvane/builtin/market
	cp $(MARKET_WORKSPACE)/work/train/encoder/bundles/0/* src/moodvane/builtin/market

bench: install $(if $(filter peers training ludwig,$(or $(ROWS),peers)),$(PEERS)/.installed)
	$(BIN)/python -m benchmarks.speed --peers $(PEERS) $(ROWS) $(if $(DATA),--data "$(DATA)") $(ARGS)

$(PEERS)/.installed: benchmarks/speed/peers/requirements.txt .python-version | $(UV)
	$(UV) venv --quiet --clear --python $(PEERS_PYTHON) $(PEERS)
	$(UV) pip install --quiet --python $(PEERS) --compile-bytecode -r $<
	touch $@

# Keeps the locked versions where it can. `make lock ARGS=--upgrade` takes the latest releases.
lock: | $(UV)
	$(UV) pip compile --quiet --universal --python $(PYTHON) --python-version $(PYTHON_VERSION) --no-sources \
		--no-header --no-annotate --extra all --group dev pyproject.toml --output-file requirements.lock $(ARGS)

check-venv:
	@if [ -d .venv ] && ! $(BIN)/python --version 2>/dev/null | grep -qF "Python $(PYTHON_VERSION)."; then \
		echo "Replacing .venv, which is not a Python $(PYTHON_VERSION) environment."; rm -rf .venv; fi

$(UV):
	@tools/install-uv .tools/uv

.venv/.installed: requirements.lock pyproject.toml | $(UV)
	@echo "Installing into .venv. The first install compiles gensim, which takes about a minute."
	[ -d .venv ] || $(UV) venv --quiet --python $(PYTHON) .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode -r requirements.lock -e ".[all]"
	touch $@
