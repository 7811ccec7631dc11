"""A portal of its own on loopback, under a crowd of nodes, dashboards and uploads, and then with long lists.

It ends with an error if a request failed, anything was lost, or a list was too slow.
"""

import argparse
import os
import resource
import sys
import tempfile
from contextlib import ExitStack

import django

from federation.startup import tune_process

PARTS = ("crowd", "lists")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.load", description=__doc__)
    parser.add_argument("--cluster", action="store_true", help="two web processes and two workers")
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--hospitals", type=int, default=200, help="each with a node")
    parser.add_argument("--dashboards", type=int, default=200)
    parser.add_argument("--clinicians", type=int, default=20)
    parser.add_argument("--cases", type=int, default=100_000, help="in the longest worklist")
    options = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with ExitStack() as stack:
        # Whatever portal this shell is set up for must not be filled with made-up cases.
        for name in list(os.environ):
            if name.startswith(("CONFERRA_", "DATABASE_URL", "REDIS_URL")) and name != "CONFERRA_WEIGHTS":
                del os.environ[name]
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="conferra-load-"))
        os.environ.update(CONFERRA_HOME=home, DJANGO_SETTINGS_MODULE="portal.settings", OMP_NUM_THREADS="1")
        if options.cluster:
            from tests.services import Services

            os.environ.update(stack.enter_context(Services(durable=True)).environment)
        tune_process()
        django.setup()
        faults = measure(options)
    sys.exit("\n".join(faults) or None)


def measure(options: argparse.Namespace) -> list[str]:
    from benchmarks.load import crowd, filling, lists
    from benchmarks.load.portal import running_portal

    faults = []
    with running_portal(options.hospitals) as portal:
        if options.only != "lists":
            faults += crowd.measure(portal, options.dashboards, options.clinicians)
        if options.only != "crowd":
            filling.fill(portal, options.cases)
            faults += lists.measure(portal)
    return faults


if __name__ == "__main__":
    main()
