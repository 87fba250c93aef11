# Every target sets up what it needs. Python 3.11+ and make are all that a machine must have.
PYTHON ?= $(shell for p in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$p -c '$(NEW_ENOUGH)' 2>/dev/null && echo $$p && exit; done; echo python3)
NEW_ENOUGH := import sys; sys.exit(sys.version_info < (3, 11))
# Twice the cores, since many tests wait for a server.
JOBS ?= $(shell expr 2 \* $$(getconf _NPROCESSORS_ONLN))
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: run test lint docs bench chaos soak lock

run: .venv/.run .env
	@exec $(BIN)/tagmate --env-file .env $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -q -n $(JOBS) --dist worksteal $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check . .ci
	$(BIN)/ruff format --check . .ci
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports
	$(BIN)/deptry src

bench: .venv/.dev
	$(BIN)/python -m bench $(ARGS)

chaos: .venv/.dev
	$(BIN)/python -m bench.chaos $(ARGS)

soak: .venv/.dev
	$(BIN)/python -m bench.chaos.soak $(ARGS)

docs: .venv/.dev
	TAGMATE_WRITE_DOCS=1 $(BIN)/pytest -q tests/test_reference.py

lock: | $(BIN)/uv
	$(BIN)/uv lock --quiet --python $(BIN)/python
	$(BIN)/uv export --quiet --frozen --no-emit-project --all-extras --all-groups --no-header \
		--output-file requirements.txt

.env:
	umask 077 && cat .env.example > .env

$(BIN)/uv:
	@$(PYTHON) -c '$(NEW_ENOUGH)' 2>/dev/null || { \
		echo "Tagmate needs Python 3.11 or newer; $(PYTHON) is $$($(PYTHON) -V 2>/dev/null || echo missing or too old)."; \
		echo "Install it, or name it: make PYTHON=/path/to/python3.11"; exit 1; } >&2
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

# Running takes only the locked versions of what Tagmate itself needs, without extras or dev tools.
.venv/.run: pyproject.toml requirements.txt | $(BIN)/uv
	$(INSTALL) --constraints requirements.txt --editable .
	$(BIN)/python -m compileall -q src
	@touch $@

.venv/.dev: .venv/.run
	$(INSTALL) --requirements requirements.txt
	@touch $@
