"""Measure align_text's time and memory on long recordings, and write them into docs/benchmarks.md."""

import time
from functools import partial

import prompts
from shapes import describe_machine, in_new_process, publish, rise_in_peak, significant, table

import ctcfast

LENGTHS = {"20 min": 20, "200 min": 200, "10 hours": 600}
SCENES = {"Exact text": False, "Intro, omissions and unspoken chapters": True}


def measure(vocabulary, texts, items, minutes, has_faults):
    """Seconds of CPU time, and the MiB by which the process grows."""
    logits, written = prompts.recording(minutes, has_faults, items, texts, list(vocabulary))
    align = partial(ctcfast.align_text, vocabulary=vocabulary, frame_seconds=prompts.FRAME_SECONDS)
    align(items[0], texts[0])
    start = time.process_time()
    memory = rise_in_peak(lambda: align(logits, written))
    return time.process_time() - start, memory


def main():
    vocabulary, texts, speech = prompts.from_command_line(__doc__)
    rows = []
    for kind in "clean", "very noisy":
        for scene, has_faults in SCENES.items():
            rows.append({"Audio": kind, "Text": scene})
            for length, minutes in LENGTHS.items():
                seconds, memory = in_new_process(1, measure, vocabulary, texts, speech[kind], minutes, has_faults)
                rows[-1] |= {f"Seconds for {length}": significant(seconds), f"MiB for {length}": round(memory)}
    publish("long texts", f"{describe_machine()}\n\n{table(rows)}")


if __name__ == "__main__":
    main()
