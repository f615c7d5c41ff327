#!/usr/bin/env bash
# Builds with Clang and runs the light tests: with its OpenMP, and then as on an Arm Mac, with none linked. Also checks
# that Microsoft's ABI is refused. It needs Debian's clang and libomp-dev. Arguments go to pytest.
source "$(dirname "$0")/common.sh"

export CXX=clang++
venv tests python3 "pip>=23.1"
python=$work/tests/bin/python

echo "With OpenMP"
build_wheel tests linked
"$python" -m pip install --quiet --no-compile "${wheel}[test-light]"
"$python" -m ctcfast config | grep "OpenMP:.*libomp"
"$python" -m pytest -q -n 2 --light "$@"

echo "Without OpenMP, and with a long double of 64 bits"
CXXFLAGS=-mlong-double-64 build_wheel tests unlinked -Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_OpenMP=ON
grep "OpenMP was not found" "$work/unlinked.log"
"$python" -m pip install --quiet --force-reinstall --no-deps "$wheel"
"$python" -m ctcfast config | grep "OpenMP: *none"
"$python" -m pytest -q -n 2 --light "$@"

echo "The same build, with a libomp to load from where PyTorch for macOS has it"
mkdir -p "$work/path/torch/lib"
ln -s "$(clang++ -print-file-name=libomp.so.5)" "$work/path/torch/lib/libomp.dylib"
PYTHONPATH=$work/path "$python" -m ctcfast config | grep "OpenMP:.*libomp.dylib"
PYTHONPATH=$work/path "$python" -m pytest -q --light tests/{cpu/test_threads,decoding/test_decoder}.py \
  -k "not torch and not tensor"

echo "Microsoft's ABI"
if CXXFLAGS=--target=x86_64-pc-windows-msvc build_wheel tests microsoft -Ccmake.define.CMAKE_SYSTEM_NAME=Windows \
  -Ccmake.define.CMAKE_CXX_COMPILER_WORKS=ON > /dev/null; then
  exit 1
fi
grep -A 4 "ctcfast can't be built" "$work/microsoft.log"
