#!/usr/bin/env bash
# Builds the manylinux_2_28 wheels for x86-64 into dist/, checks them, and runs them where there is no compiler.
# One wheel has the stable ABI of Python 3.11 and later. Python 3.10, whose stable ABI has no buffers, gets its own.
# It needs micromamba, for a compiler that targets glibc 2.28.
source "$(dirname "$0")/common.sh"

conda_env compiler gxx_linux-64=14 sysroot_linux-64=2.28
for version in 3.10 3.11 3.14; do
  conda_env "python$version" "python=$version"
done
venv tools "$work/python3.11/bin/python" abi3audit auditwheel patchelf
venv old-tools "$work/python3.10/bin/python" "pip>=23.1"

# The C++ library of a system that old lacks some of what this compiler calls, so each module takes its own parts.
export CXX=$work/compiler/bin/x86_64-conda-linux-gnu-g++
export LDFLAGS="-static-libstdc++ -Wl,--exclude-libs,ALL -Wl,--gc-sections"

repair() {
  PATH=$work/tools/bin:$PATH LD_LIBRARY_PATH=$work/compiler/lib \
    auditwheel repair --plat manylinux_2_28_x86_64 --only-plat --wheel-dir "$work/dist" "$wheel"
}

build_wheel tools stable -Cwheel.py-api=cp311
repair
"$work/tools/bin/abi3audit" --strict --summary "$work"/dist/*abi3*.whl
build_wheel old-tools old -Cwheel.py-api=cp311  # which an older Python ignores
repair
for repaired in "$work"/dist/*.whl; do
  check_notices "$repaired" libstdc++
done

cp -r examples "$work"
for version in 3.10 3.11 3.14; do
  echo "Python $version"
  "$work/python$version/bin/python" -m venv "$work/run$version"
  (
    cd "$work"
    unset CXX LDFLAGS
    PATH=$work/run$version/bin
    pip install --quiet --no-compile --no-deps --no-index --find-links dist ctcfast
    pip install --quiet --no-compile --only-binary :all: "ctcfast[examples]"
    ctcfast config
    python examples/digits_ocr.py
  ) > "$work/printed"
  grep "OpenMP:.*ctcfast.libs/libgomp" "$work/printed"
  grep "error rate" "$work/printed"
done

# The wheel has an OpenMP runtime of its own, and has to leave that for PyTorch's.
"$work/run3.11/bin/pip" install --quiet --no-compile "ctcfast[test-light]" torch==2.13.0
"$work/run3.11/bin/pytest" -q -n 2 --light

mkdir -p dist
cp -v "$work"/dist/*.whl dist
