"""Conferra side by side with Flower, as real processes on loopback. See docs/peers.md."""

import argparse
import signal
import sys
import time
from pathlib import Path

from benchmarks.peers.measures import MEASURES, tuning
from benchmarks.sets import print_header, print_row


def _python(text: str) -> Path:
    # Not resolved: an environment's Python is a link to the system's.
    if not (path := Path(text).absolute()).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return path


def main() -> None:
    known = MEASURES | {"tuning": tuning}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path, help="has pap-cells and xray-pneumonia")
    parser.add_argument("--flower", type=_python, metavar="PYTHON", help="without it, only Conferra runs")
    parser.add_argument("--flare", type=_python, metavar="PYTHON", help="adds NVIDIA FLARE to round")
    parser.add_argument("--only", nargs="+", choices=known, default=list(MEASURES))
    parser.add_argument("--nodes", nargs="+", type=int, help="for round and memory, in place of their own")
    parser.add_argument("--rounds", type=int, default=4, help="for round, memory and bytes")
    parser.add_argument("--flower-rounds", type=int, default=12, help="for time")
    parser.add_argument("--seed", type=int, default=0, help="for bytes")
    parser.add_argument("--quick", action="store_true", help="small sizes, to try the command")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("--rounds must be 2 or more, since the first only starts the clock")
    # As Ctrl-C, so that no process is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print_header("measure", "Conferra", "peer", "ratio", "target")
    for name in options.only:
        began = time.monotonic()
        for row in known[name](options):
            print_row(*row)
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
