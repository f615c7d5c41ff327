#!/usr/bin/env bash
# Builds the Windows wheel with MinGW-w64, and runs the light tests and the example from it under Wine.
# It needs micromamba, and Debian's wine, wine64 and g++-mingw-w64-x86-64-posix. Arguments go to pytest.
source "$(dirname "$0")/common.sh"

# From Python 3.12 on, the module `platform` calls a function that Wine 8 lacks.
conda_env host python=3.11
conda_env windows --platform win-64 python=3.11
windows=$work/windows
venv tools "$work/host/bin/python" uv cmake cython ninja numpy scikit-build-core
packages=$windows/Lib/site-packages
install_for windows "$packages" numpy

# With isolation, pip would fetch the build tools for Windows too.
CXX=x86_64-w64-mingw32-g++-posix _PYTHON_HOST_PLATFORM=win_amd64 build_wheel tools windows -Cwheel.py-api=cp311 \
  --no-build-isolation -Ccmake.define.CMAKE_SYSTEM_NAME=Windows \
  -Ccmake.define.Python_INCLUDE_DIR="$windows/include" \
  -Ccmake.define.Python_LIBRARY="$windows/libs/python311.lib" \
  -Ccmake.define.Python_SABI_LIBRARY="$windows/libs/python3.lib" \
  -Ccmake.define.Python_NumPy_INCLUDE_DIR="$packages/numpy/_core/include"
check_notices "$wheel" libgomp libstdc++ libgcc MinGW-w64 winpthreads
install_for windows "$packages" "${wheel}[test-light]"

# Wine's own C library lacks functions that NumPy needs, so Python's copy of Microsoft's goes first.
export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=;ucrtbase=n,b"
export WINEPATH=Z:$windows/Library/bin
wine winecfg -v win10 2> /dev/null

# Under Wine, Python starts only if its input and output are pipes.
windows_python() {
  true | wine "$windows/python.exe" "$@" 2>&1 | cat
}

windows_python -m ctcfast config | tee "$work/config"
grep --quiet "OpenMP: *built in" "$work/config"
windows_python examples/digits_ocr.py | tail -n 6
windows_python -m pytest -q -n 2 --light "$@"
