# Each target does all of its own set-up, into .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint chaos bench

demo: .venv/installed
	@sh scripts/install-programs.sh postgres redis
	$(BIN)/hyoban demo

test: .venv/installed-dev
	@sh scripts/install-programs.sh postgres redis --optional rabbitmq pgbouncer chromium node npm promtool
	@test -d .venv/node_modules/redis || npm install --silent --no-save --prefix .venv redis@5 || echo "The Node.js example will not be tested."
	$(BIN)/pytest $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: .venv/installed-dev
	@sh scripts/install-programs.sh postgres redis --optional rabbitmq
	$(BIN)/python -m tests.chaos.run $(ARGS)

bench: .venv/installed-bench
	@sh scripts/install-programs.sh postgres redis
	$(BIN)/python -m bench.run $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("hyoban needs Python 3.11 or later: make PYTHON=python3.12 ...")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh scripts/install-programs.sh venv
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e '.[train]'
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e '.[$*]'
	@touch $@ .venv/installed
