"""Measure the command's time and memory on a folder, and write them into docs/benchmarks.md.

Needs ctcfast's extra speech, and Linux or macOS.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from shapes import publish, table

RUNS = [(200, "--output-dir"), (200, "--clips"), (550, "--clips")]


def run_command(arguments):
    """In a new process. It gives the start and end of each forward pass, and the peak memory in MB."""
    from ctcfast._command.main import main
    from ctcfast.speech._network import Network

    load, stamps = Network.__init__, []

    def load_and_watch(network, *arguments):
        load(network, *arguments)
        network.module.register_forward_pre_hook(lambda *_: stamps.append(time.time()))
        network.module.register_forward_hook(lambda *_: stamps.append(time.time()))

    Network.__init__ = load_and_watch
    assert main(arguments) == 0
    return stamps, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(source, listing, count, option):
    with tempfile.TemporaryDirectory() as work:
        for path in sorted(source.rglob("*.wav"))[:count]:
            link = Path(work, "in", path.relative_to(source))
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path.resolve())
        start = time.time()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            stamps, memory = process.submit(
                run_command, ["align", f"{work}/in", listing, option, f"{work}/out"]
            ).result()
        total = time.time() - start
    forward, starting = sum(stamps[1::2]) - sum(stamps[::2]), stamps[0] - start
    return {
        "Recordings": count,
        "Output": f"`{option}`",
        "Seconds": f"{total:.0f}",
        "Forward passes": f"{forward / total:.1%}",
        "Starting up": f"{starting / total:.1%}",
        "All the rest": f"{(total - forward - starting) / total:.1%}",
        "Peak MB": f"{memory:.0f}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of WAV files")
    parser.add_argument("transcripts", help="with a line 'name: text' for each recording")
    args = parser.parse_args()
    publish("folders", table([measure(args.folder, args.transcripts, *run) for run in RUNS]))


if __name__ == "__main__":
    main()
