#!/usr/bin/env bash
# Usage: check_toolkits.sh [--time] [keras | espnet | nemo | speechbrain | transformers | wenet]...
# Installs each toolkit, edits it as docs/toolkits.md says, and compares a few training steps with its own loss's.
# Where docs/joint-decoding.md has a recipe for the toolkit, it also runs that in a beam search.
# With --time, it times a step through the head instead. It needs micromamba, for torchaudio's CPU build, and git.
#   TOOLKIT_ENVS  a folder in which to keep the environments for the next run
#   WENET         a checkout of WeNet to use in place of the commit that the manual names
source "$(dirname "$0")/common.sh"

options=()
[[ ${1-} != --time ]] || { options=(--time) && shift; }
(($#)) || set -- keras espnet nemo speechbrain transformers wenet
for toolkit in "$@"; do
  compgen -G "tools/toolkits/*_$toolkit.py" > /dev/null ||
    { echo "there is no toolkit called $toolkit" >&2 && exit 2; }
done

# The release of a toolkit that the manual's last table names.
release() {
  grep -ioP "^\| $1 \| (commit )?\K\w[\w.]*" docs/toolkits.md | tail -n 1
}

pip_install() {
  "$env/bin/python" -m pip install --quiet --no-compile "$@"
}

with_torch() {
  python3 -m venv "$env"
  pip_install "$(grep -oP 'torch==[\d.]+' pyproject.toml)" "$@"
}

with_torchaudio() {
  [[ -d $env ]] ||
    micromamba create --quiet --yes --channel conda-forge --prefix "$env" python="$python" pytorch-cpu=2.10 torchaudio pip
  pip_install "$@"
}

# WeNet isn't on PyPI. Its CTC module needs only PyTorch, so that one file is installed.
with_wenet() {
  local checkout=${WENET-$work/checkout}
  if [[ ! -v WENET ]]; then
    git clone --quiet --filter=blob:none --no-checkout https://github.com/wenet-e2e/wenet "$checkout"
    git -C "$checkout" checkout --quiet "$(release wenet)"
  fi
  with_torch numpy
  install -D -m 644 "$(find "$checkout/wenet" -path '*/transformer/ctc.py')" \
    "$env/lib/python$python/site-packages/wenet/models/transformer/ctc.py"
}

python=$(python3 -c 'import sysconfig; print(sysconfig.get_python_version())')
python3 -m venv "$work/build"
build_wheel build ctcfast

status=0
for toolkit in "$@"; do
  env=${TOOLKIT_ENVS-$work}/$toolkit
  case $toolkit in
    keras) with_torch jax "keras==$(release keras)" ;;
    espnet) with_torchaudio "espnet==$(release espnet)" ;;
    nemo) with_torch "nemo-toolkit[asr]==$(release nemo)" ;;
    speechbrain) with_torchaudio "speechbrain==$(release speechbrain)" ;;
    transformers) with_torch "$(grep -m 1 -oP 'transformers[<>=][^"]+' pyproject.toml)" ;;
    wenet) with_wenet ;;
  esac
  pip_install --force-reinstall --no-deps "$wheel"
  training=tools/toolkits/check_$toolkit.py decoding=tools/toolkits/decode_$toolkit.py
  [[ ! -f $training ]] || "$env/bin/python" "$training" "${options[@]}" || status=1
  [[ ! -f $decoding || ${#options[@]} != 0 ]] || "$env/bin/python" "$decoding" || status=1
done
exit $status
