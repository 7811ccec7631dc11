"""Conferra side by side with Flower."""

import argparse
from pathlib import Path

from benchmarks.peers.idle import a_round, our_rounds
from benchmarks.sets import print_header, print_row

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", required=True, type=Path, help="has TASK/train and TASK/test for each task")
parser.add_argument("--only", nargs="+", choices=["round", "memory"])
parser.add_argument("--nodes", nargs="+", type=int, default=[4, 10, 20])
parser.add_argument("--rounds", type=int, default=4)
options = parser.parse_args()
print_header("nodes", "a round, s", "hub's CPU a round, s", "hub's peak, MB")
for nodes in options.nodes:
    marks = our_rounds(options.data, nodes, options.rounds)
    seconds, cpu = a_round(marks, "seconds"), a_round(marks, "hub_cpu")
    print_row(nodes, f"{seconds:.2f}", f"{cpu:.2f}", f"{marks[-1].peak_megabytes:.0f}")
