"""The `conferra-node` command. Heavy imports wait until they are needed."""

import argparse
import logging
import signal
import sys
from pathlib import Path

from federation.addresses import checked_address
from federation.data.folders import list_folder
from federation.errors import ConferraError
from federation.home import home, sole_use
from federation.node.client import Hub
from federation.node.link import Link
from federation.node.state import NodeState, report_file
from federation.protocol import Enrolment, Heartbeat

logger = logging.getLogger(__name__)


def main() -> None:
    options = _parser().parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("federation").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        options.command(options)
    except ConferraError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        logger.info("Stopped. `conferra-node run` carries on.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("conferra-node", description="Train beside a hospital's images.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    join = commands.add_parser("join", help="enrol with a hub, then work until stopped")
    join.add_argument("url", metavar="URL", help="the portal's address")
    join.add_argument("code", metavar="CODE", help="the one-time join code")
    join.add_argument(
        "--ca", type=Path, metavar="FILE", help="a private certificate authority to trust (PEM)"
    )
    join.set_defaults(command=_join)
    add_task = commands.add_parser("add-task", help="serve another task, or move a task's folder")
    add_task.set_defaults(command=_add_task)
    for command in (join, add_task):
        command.add_argument("--task", required=True, help="the task's name")
        command.add_argument(
            "--data", required=True, type=Path, metavar="DIR", help="class folders, or labels.csv"
        )
    commands.add_parser("run", help="work until stopped").set_defaults(command=_run)
    commands.add_parser("status", help="show the hub, the tasks and skipped files").set_defaults(
        command=_status
    )
    return parser


def _join(options: argparse.Namespace) -> None:
    url = checked_address(options.url)
    if not options.data.is_dir():
        raise ConferraError(f"{options.data} is not a folder.")
    with sole_use(home("node"), "node"):
        before = NodeState.stored()
        # A credential is never shown to a second hub.
        state = before if before and before.url == url else NodeState.new(url)
        if options.ca:
            state.ca_file = options.ca.absolute()
        hub = Hub(state)
        if before is None or not before.hospital:
            state.save()
        state.hospital = hub.enrol(Enrolment(code=options.code[:100], credential=state.credential))
        state.save()
    logger.info("Joined %s as %s.", url, state.hospital)
    _add_task(options)
    _run(options)


def _add_task(options: argparse.Namespace) -> None:
    state = NodeState.load()
    hub = Hub(state)
    listing = list_folder(options.data, hub.task(options.task))
    state.folders[options.task] = options.data.absolute()
    state.save()
    hub.heartbeat(Heartbeat(tasks=tuple(state.folders)))
    logger.info(
        "%s: %s labelled files, %s skipped.", options.task, len(listing.entries), len(listing.skipped)
    )


def _run(options: argparse.Namespace) -> None:
    with sole_use(home("node"), "node"):
        hub = Hub(NodeState.load())
        link = Link(hub)
        link.report("Starting")
        from federation.node.loop import WorkLoop

        logger.info("Waiting for work. Ctrl-C stops the node.")
        WorkLoop(hub, link).run()


def _status(options: argparse.Namespace) -> None:
    state = NodeState.load()
    print(f"{state.hospital} at {state.url}")
    try:
        print(f"The hub is reachable and awaits {len(Hub(state).work())} updates from here.")
    except ConferraError as error:
        print(error)
    for task, folder in state.folders.items():
        report = report_file(task)
        print(f"\n{task}: {folder}")
        print(report.read_text().rstrip() if report.exists() else "Its images are read when a run begins.")
