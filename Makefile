# Each target sets up .venv if it has to. FLAGS go to the command: make serve FLAGS="--port 9000"
PYTHON ?= python3
VENV = .venv

# The CuPy extra for this machine, or none without an NVIDIA driver. Override it: make test CUDA=12
CUDA = $(shell $(PYTHON) -I engine/sigmakin/backends/cuda/extra.py)
GPU := $(if $(CUDA),cuda$(CUDA),cpu)
INSTALL := $(VENV)/bin/python -m pip install --quiet --no-compile --disable-pip-version-check

# Nothing is compiled to bytecode when it is installed, so each of the tests' many processes would do it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo serve test lint

demo serve: $(VENV)/installed-$(GPU)
	$(VENV)/bin/sigmakin $@ $(FLAGS)

test: $(VENV)/installed-$(GPU) $(VENV)/installed-test
	$(VENV)/bin/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile $(FLAGS)

lint: $(VENV)/installed-test $(VENV)/installed-lint
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache --no-logo

$(VENV)/bin/pip:
	@$(PYTHON) -c "import sys; sys.exit('sigmakin needs Python 3.11 or later; name one with PYTHON=' \
		if sys.version_info < (3, 11) else 0)"
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra; cpu stands for none.
$(VENV)/installed-%: pyproject.toml | $(VENV)/bin/pip
	$(INSTALL) --editable ".$(if $(filter cpu,$*),,[$*])"
	@touch $@

.NOTPARALLEL:
