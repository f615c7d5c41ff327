#!/usr/bin/env bash
# Runs the tests on the newest Python and libraries that can be installed, even if pyproject.toml doesn't allow them
# yet, and then checks that it does. It needs micromamba, and 10 GB for PyTorch's CUDA build. Arguments go to pytest.
source "$(dirname "$0")/common.sh"

conda_env new python pip
python=$work/new/bin/python
venv tools "$python" uv
build_wheel tools ctcfast
install() {
  "$work/tools/bin/uv" pip install --quiet --python "$python" "$@"
}

# An override takes the place of any range. The last three may not be ready for this Python, and their tests then skip.
printf '%s\n' av jax numpy scikit-learn torch transformers > "$work/newest"
printf '%s\n' kenlm 'keras>=3' praat-parselmouth > "$work/optional"
install --overrides "$work/newest" --excludes "$work/optional" "${wheel}[jax,speech,test-light]" \
  accelerate distributed optax
while read -r package; do
  install --only-binary :all: --no-binary kenlm "$package" 2> /dev/null || echo "$package can't be installed"
done < "$work/optional"

"$python" --version
"$python" -m pip freeze | grep --file <(sed 's/.*/^&==/' "$work/newest") | tee "$work/tested"
"$python" -m pytest -q -n 2 --ignore-glob='*/test_tools.py' --ignore-glob='*/test_types.py' "$@"

install --dry-run --constraints "$work/tested" "${wheel}[jax,sklearn,speech]" ||
  { echo "The tests pass, so raise the upper bounds in pyproject.toml and docs/install.md."; exit 1; }
