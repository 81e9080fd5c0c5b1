PYTHON ?= python3
BIN := .venv/bin
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

.PHONY: install demo test test-stack test-sinks collector lint bench lock

install: .venv/installed

demo: install
	@$(BIN)/harnest-otel demo

test: install
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder

# These tests run a real Collector, Prometheus and Kubernetes API server. They take too long for CI.
test-stack: install collector
	.ci/tools kubernetes-server=1.34.3 etcd=3.4.16
	$(BIN)/pytest --quiet --numprocesses 3 tests/stack

# This runs a real Phoenix, in an environment of its own, and the demo's agent against a webhook.
test-sinks: install
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .tools/phoenix
	$(BIN)/uv pip install --quiet --python .tools/phoenix arize-phoenix==20.26.1 opentelemetry-sdk==1.45.0
	PHOENIX_PYTHON=$(CURDIR)/.tools/phoenix/bin/python $(BIN)/pytest --quiet tests/stack/test_sinks.py

collector: .tools/collector/otelcol

.tools/collector/otelcol: collector/builder.yaml
	mkdir -p .tools
	go run go.opentelemetry.io/collector/cmd/builder@v$$(sed -n 's/^  version: //p' $<) --config $<

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.peers $(if $(CONVERSATIONS),--conversations $(CONVERSATIONS))

lock: install
	$(LOCK) --extra postgres --group dev pyproject.toml --output-file requirements-dev.lock
	$(LOCK) --extra postgres --constraints requirements-dev.lock pyproject.toml --output-file requirements.lock

.venv/installed: pyproject.toml requirements-dev.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $$(grep '^uv==' requirements-dev.lock)
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode --requirements requirements-dev.lock
	$(BIN)/uv pip install --quiet --python .venv --no-deps --no-build-isolation --editable .
	@touch $@
