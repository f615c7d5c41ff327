# shellcheck shell=bash
# What the scripts here start with: they run in the repository's root, and keep what they make in $work until they end.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Compiling every installed module takes minutes. Let Python compile and keep only those that get imported.
unset PYTHONDONTWRITEBYTECODE

# conda_env NAME [--platform PLATFORM] PACKAGE...: programs from conda-forge, in $work/NAME.
conda_env() {
  micromamba create --quiet --yes --channel conda-forge --prefix "$work/$1" "${@:2}"
}

# venv NAME PYTHON REQUIREMENT...: a virtual environment in $work/NAME.
venv() {
  "$2" -m venv "$work/$1"
  "$work/$1/bin/pip" install --quiet --no-compile "${@:3}"
}

# build_wheel VENV NAME [OPTION...]: builds the source, with the log in $work/NAME.log, and sets $wheel to the result.
build_wheel() {
  local log=$work/$2.log
  "$work/$1/bin/pip" wheel --verbose --no-deps --wheel-dir "$work/$2.wheel" "${@:3}" . > "$log" 2>&1 ||
    { cat "$log"; return 1; }
  # shellcheck disable=SC2034
  wheel=$(echo "$work/$2.wheel"/*.whl)
}

# install_for PLATFORM FOLDER REQUIREMENT...: packages for another platform's Python 3.11, with the uv of $work/tools.
install_for() {
  "$work/tools/bin/uv" pip install --quiet --python-platform "$1" --python-version 3.11 --target "$2" "${@:3}"
}

# check_notices WHEEL NAME...: that a wheel has every licence file, and a notice for these and for each library in it.
check_notices() {
  local unpacked name
  unpacked=$(mktemp -d -p "$work")
  python3 -m zipfile --extract "$1" "$unpacked"
  diff --recursive licenses "$unpacked"/*.dist-info/licenses/licenses
  for name in "${@:2}" $(find "$unpacked" -path '*.libs/*' -printf '%f\n' | sed 's/[-.].*//'); do
    grep --quiet --fixed-strings "$name" licenses/BUNDLED.txt || { echo "$name has no licence notice"; return 1; }
  done
}
