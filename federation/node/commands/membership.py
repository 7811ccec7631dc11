"""Joining a hub, serving tasks, working, and how things stand."""

import argparse
import logging
from pathlib import Path

from federation.addresses import checked_address
from federation.data.folders import list_folder
from federation.errors import ConferraError
from federation.home import home, sole_use
from federation.node.client import Hub
from federation.node.commands.permissions import describe_permissions
from federation.node.link import heartbeat_of
from federation.node.services import work
from federation.node.state import NodeState, open_ledger, report_file
from federation.privacy import pins
from federation.privacy.disclosure import Current
from federation.privacy.identity import Identity
from federation.protocol import Enrolment

logger = logging.getLogger(__name__)


def add_to(commands: argparse._SubParsersAction) -> None:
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
    join.add_argument("--allow-unmasked", action="store_true", help="as `allow --unmasked`, for this task")
    commands.add_parser("run", help="work until stopped").set_defaults(command=_run)
    commands.add_parser(
        "status", help="show the hub, keys, tasks, permissions and skipped files"
    ).set_defaults(command=_status)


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
        keys = Identity(state.secret).public
        state.hospital = hub.enrol(Enrolment(code=options.code[:100], credential=state.credential, keys=keys))
        if options.allow_unmasked:
            allowed = state.permissions_for(options.task)
            state.permissions[options.task] = allowed.model_copy(update={"unmasked": True})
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
    hub.heartbeat(heartbeat_of(state, open_ledger()))
    logger.info(
        "%s: %s labelled files, %s skipped.", options.task, len(listing.entries), len(listing.skipped)
    )


def _run(options: argparse.Namespace) -> None:
    work()


def _status(options: argparse.Namespace) -> None:
    state = NodeState.load()
    print(f"{state.hospital} at {state.url}")
    try:
        print(f"The hub is reachable and awaits {len(Hub(state).work())} updates from here.")
    except ConferraError as error:
        print(error)
    print(f"This node's key: {Identity(state.secret).public.fingerprint}")
    for hospital, fingerprint in sorted(pins.Pins.of(open_ledger()).fingerprints.items()):
        print(f"  {fingerprint} is pinned for {hospital!r}")
    for task, folder in state.folders.items():
        report = report_file(task)
        print(f"\n{task}: {folder}\n{describe_permissions(state, task)}")
        if (current := open_ledger().get(Current, task)) and current.held_back:
            print(f"{current.held_back} images were held back: their sums would describe too few patients.")
        print(report.read_text().rstrip() if report.exists() else "Its images are read when a run begins.")
