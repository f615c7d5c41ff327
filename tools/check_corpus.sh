#!/usr/bin/env bash
# Cuts real speech into clips with a fresh install and the default model, once whole and once killed half way, and loads
# them with `datasets`. It needs Debian's ffmpeg, asterisk-core-sounds-en and asterisk-core-sounds-en-wav.
source "$(dirname "$0")/common.sh"

# This is the release of torchcodec, which `datasets` reads sound with, that goes with this PyTorch.
venv user python3 ".[speech]" datasets torch==2.13.0 torchcodec==0.13.0
PATH=$work/user/bin:$PATH
cd "$work"
align=(ctcfast align /usr/share/asterisk/sounds/en_US_f_Allison
  /usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz --output-dir)

"${align[@]}" whole/subtitles --clips whole/clips 2> log || { cat log; exit 1; }
tail -2 log

mkdir killed
"${align[@]}" killed/subtitles --clips killed/clips 2> log &
half=$(($(find whole -name '*.wav' | wc -l) / 2))
while (($(find killed -name '*.wav' 2> /dev/null | wc -l) < half)); do
  kill -0 $!
  sleep 0.2
done
kill -KILL $!
wait $! || true
"${align[@]}" killed/subtitles --clips killed/clips 2>&1 | tail -2
diff --recursive whole killed

HF_DATASETS_CACHE=$work/cache python - << 'END'
from pathlib import Path

from datasets import load_dataset

clips = load_dataset("audiofolder", data_dir="killed/clips", split="train")
assert len(clips) == len(list(Path("killed/clips").rglob("*.wav"))) > 500
for clip in clips:
    assert clip["text"] and abs(clip["audio"].get_all_samples().duration_seconds - clip["duration"]) < 0.001
print(f"all {len(clips)} clips load")
END
