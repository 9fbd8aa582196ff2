PYTHON ?= python$(shell cat .python-version)
PEERS_PYTHON ?= python3.12
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: book test test-backends test-browser lint benchmarks notebooks clean

book: $(VENV)/.book  ## build the book into _build/html
	$(BIN)/jupyter-book build book --warningiserror --nitpick --keep-going

test: $(VENV)/.test  ## run the tests on TensorFlow
	$(PYTEST)

# One thread for each of pytest's processes, or PyTorch's waiting threads take the cores from the others.
test-backends: $(VENV)/.test $(VENV)/.backends  ## run the tensor code on PyTorch, and the layers on JAX
	KERAS_BACKEND=jax $(BIN)/pytest tests/test_layers.py
	KERAS_BACKEND=torch OMP_NUM_THREADS=1 $(PYTEST) --ignore tests/geometry --ignore tests/data --ignore tests/cli --ignore tests/experiments

test-browser: book $(VENV)/.browser  ## read the built book in Chromium
	$(BIN)/pytest book/check_pages.py

lint: $(VENV)/.test $(VENV)/.book  ## check style, types, and that each .ipynb matches its .py
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python .ci/check_pairs.py

notebooks: $(VENV)/.book  ## bring each .ipynb and its .py into step
	$(BIN)/jupytext --quiet --sync notebooks/*.py

benchmarks: $(VENV)/.test $(VENV)/.peers  ## measure every ratio again, which takes hours and a quiet machine
	$(BIN)/python benchmarks/run_all.py $(VENV)-peers/bin/python

clean:
	rm -rf _build

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.book $(VENV)/.test $(VENV)/.backends $(VENV)/.browser: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	touch $@

$(VENV)/.peers: benchmarks/peers/attacks.txt benchmarks/peers/curvature.txt | $(BIN)/python
	$(INSTALL) --requirement benchmarks/peers/attacks.txt
	$(PEERS_PYTHON) -m venv $(VENV)-peers
	$(VENV)-peers/bin/python -m pip install --quiet --requirement benchmarks/peers/curvature.txt
	touch $@
