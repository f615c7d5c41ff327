#!/usr/bin/env bash
# Runs the tests on the oldest Python and libraries that pyproject.toml allows. It needs micromamba, for PyTorch's CPU
# build. Arguments go to pytest.
source "$(dirname "$0")/common.sh"

# The release that pyproject.toml gives as a package's floor, as a pinned requirement.
floor() {
  grep -oP "\"\K$1>=[\d.]+" pyproject.toml | sort -V | head -n 1 | sed 's/>=/==/'
}

conda_env old python=3.10 "$(floor torch | sed 's/torch==/pytorch-cpu=/')" pip
python=$work/old/bin/python
floors=()
for package in av matplotlib numpy praatio pysubs2 rapidfuzz scikit-learn transformers; do
  floors+=("$(floor $package)")
done
"$python" -m pip install --quiet --no-compile ".[speech,test-light]" accelerate "${floors[@]}"
"$python" -m pip list | grep -iE "^(numpy|scikit-learn|torch|transformers) "
"$python" -m pytest -q -n 2 -m "not emulator" --ignore-glob='*/test_jax*.py' --ignore-glob='*/test_docstrings.py' \
  --ignore-glob='*/test_tools.py' --ignore-glob='*/test_types.py' "$@"

# No JAX that old takes a NumPy that old.
"$python" -m pip install --quiet --no-compile "$(floor jax)" "numpy<2" optax
"$python" -m pytest -q tests/bridges/test_jax*.py tests/api/test_docstrings.py "$@"
