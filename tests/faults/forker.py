"""Starts Conferra's commands as forks of one process that has imported torch, which saves seconds a start.

It reads a JSON order a line and answers with a line. When its input closes, it kills all that it started.
"""

import importlib
import json
import os
import signal
import subprocess
import sys

from federation.node import cli
from portal import manage

COMMANDS = {"conferra": manage.main, "conferra-node": cli.main}
PRELOADED = [
    "captum.attr",
    "django.test",
    "explain.heatmaps",
    "federation.node.loop",
    "highdicom",
    "lime.lime_base",
    "reportlab.platypus",
    "uvicorn",
]


def serve_orders():
    """Returns only in a child, with the order that it is to carry out."""
    for line in sys.stdin:
        order = json.loads(line)
        if "run" in order:
            answer = subprocess.run(order["run"], stdout=sys.stderr, check=False).returncode
        elif (answer := os.fork()) == 0:
            return order
        print(answer, flush=True)
    return os.killpg(os.getpid(), signal.SIGKILL)


def become(command, home, log):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    output = os.open(log, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(output, stream)
    os.environ["CONFERRA_HOME"], sys.argv = home, command
    COMMANDS[command[0]]()


if __name__ == "__main__":
    for module in PRELOADED:
        importlib.import_module(module)
    become(**serve_orders())
