BIN := .venv/bin
# uv finds or downloads the Python of .python-version. Without a uv on PATH, any python3 installs one in .uv.
UV := $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: install test test-quick gpu-check check format

install: .venv/installed

.uv/bin/uv:
	python3 -m venv --clear .uv
	.uv/bin/python -m pip install --quiet uv

# Imports take twice as long without bytecode, so it is compiled here if Python will not write it on import.
# MLflow's own command line reads its telemetry switch before any code of ours runs.
.venv/installed: pyproject.toml uv.lock .python-version | $(UV)
	UV_PROJECT_ENVIRONMENT=.venv $(UV) sync --frozen
	-test -z "$$PYTHONDONTWRITEBYTECODE" || $(BIN)/python -W ignore -m compileall -qq -j 0 -x '/tests/' .venv/lib
	echo 'export MLFLOW_DISABLE_TELEMETRY="$${MLFLOW_DISABLE_TELEMETRY:-true}"' >> $(BIN)/activate
	touch $@

PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist load --maxschedchunk 1

test: install
	$(PYTEST)

test-quick: install
	$(PYTEST) -m "not slow"

# It fails if there is no GPU, where the tests that need one would only be skipped.
gpu-check: install
	$(BIN)/python -c 'from mvpqa.models.encoder.backbone import select_device; select_device("cuda")'
	$(BIN)/python -m pytest tests/models tests/infra/test_engine.py tests/pipelines/training/test_shared_step.py
	$(BIN)/python -m benchmarks.gpu

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

format: install
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
