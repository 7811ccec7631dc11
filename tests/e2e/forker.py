"""Starts Conferra's commands as forks of one process that has imported torch, which saves seconds a start.

It reads a JSON order a line and answers with a line. When its input closes, it kills all that it started.
"""

import gc
import importlib
import json
import os
import pkgutil
import signal
import subprocess
import sys

import numpy as np
import torch
from django.contrib.auth.hashers import PBKDF2PasswordHasher

from federation.node import cli
from portal import manage

COMMANDS = {"conferra": manage.main, "conferra-node": cli.main}
#: Nothing that reads Django's settings, which depend on a child's home.
LIBRARIES = [
    "authlib.integrations.requests_client",
    "django.contrib.admindocs.utils",
    "django.db.migrations.executor",
    "django.test",
    "highdicom",
    "limits",
    "matplotlib.figure",
    "reportlab.graphics.shapes",
    "reportlab.platypus",
    "uvicorn",
]


def preload():
    gc.disable()
    for name in LIBRARIES:
        importlib.import_module(name)
    for package in map(importlib.import_module, ("explain", "federation")):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)
    # The real count takes a quarter of a second for each password and each login.
    PBKDF2PasswordHasher.iterations = 1000
    # A collection in a child would copy every page that holds an object.
    gc.freeze()
    gc.enable()


def serve_orders():
    """Returns only in a child, with the order that it is to carry out."""
    for line in sys.stdin:
        order = json.loads(line)
        if "run" in order:
            answer = subprocess.run(order["run"], stdout=sys.stderr, check=False).returncode
        elif "reap" in order:
            answer = os.waitstatus_to_exitcode(os.waitpid(order["reap"], 0)[1])
        elif (answer := os.fork()) == 0:
            return order
        print(answer, flush=True)
    return os.killpg(os.getpid(), signal.SIGKILL)


def become(command, environment, folder, stdout, stderr):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(stdout, os.O_WRONLY | os.O_APPEND), 1)
    os.dup2(1 if stderr == stdout else os.open(stderr, os.O_WRONLY | os.O_APPEND), 2)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = command
    # Forks would otherwise all draw the same numbers.
    np.random.seed()
    torch.default_generator.seed()
    COMMANDS[command[0]]()


if __name__ == "__main__":
    preload()
    become(**serve_orders())
