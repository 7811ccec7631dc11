"""Joining a hub, serving tasks, working, and how things stand."""

import argparse
import logging
from pathlib import Path

from federation.data.folders import list_folder
from federation.errors import ConferraError
from federation.node import activity, approvals, membership, services
from federation.node.client import Hub
from federation.node.commands.permissions import describe_permissions
from federation.node.state import NodeState, open_ledger, report_file
from federation.privacy import pins
from federation.privacy.disclosure import Current
from federation.privacy.identity import Identity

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
        command.add_argument("--task", required=command is add_task, help="the task's name")
        command.add_argument(
            "--data", type=Path, metavar="DIR", help="a folder to watch; with one, masked runs start unasked"
        )
    for name, act, meaning in (
        ("drop-task", membership.drop_task, "stop serving a task"),
        ("unwatch", membership.unwatch, "keep serving a task, without its folder's files"),
    ):
        command = commands.add_parser(name, help=meaning)
        command.add_argument("--task", required=True, help="the task's name")
        command.set_defaults(command=lambda options, act=act: act(options.task))
    join.add_argument("--allow-unmasked", action="store_true", help="as `allow --unmasked`, for this task")
    commands.add_parser("run", help="work until stopped").set_defaults(command=_run)
    commands.add_parser(
        "status", help="show the hub, keys, tasks, permissions and skipped files"
    ).set_defaults(command=_status)


def _join(options: argparse.Namespace) -> None:
    if not options.task and (options.data or options.allow_unmasked):
        raise ConferraError("--data and --allow-unmasked need --task.")
    if options.data and not options.data.is_dir():
        raise ConferraError(f"{options.data} is not a folder.")
    state = membership.join(options.url, options.code, options.ca)
    logger.info("Joined %s as %s.", state.url, state.hospital)
    if options.task:
        _add_task(options)
    if options.allow_unmasked:
        membership.allow(options.task, unmasked=True)
    _run(options)


def _add_task(options: argparse.Namespace) -> None:
    if options.data:
        listing = list_folder(options.data, membership.hub_task(options.task))
        logger.info(
            "%s: %s labelled files, %s skipped.", options.task, len(listing.entries), len(listing.skipped)
        )
    membership.add_task(options.task, options.data, ask=not options.data)
    logger.info("%s: %s", options.task, NodeState.load().permissions_for(options.task).policy.meaning)


def _run(options: argparse.Namespace) -> None:
    services.work()


def _status(options: argparse.Namespace) -> None:
    from federation.node.archive import status
    from federation.node.archive.store import open_archive

    state = NodeState.load()
    print(f"{state.hospital} at {state.url}")
    try:
        print(f"The hub is reachable and awaits {len(Hub(state).agenda().work)} updates from here.")
    except ConferraError as error:
        print(error)
    now = activity.current()
    print(f"The worker: {(now.doing or 'idle') if now.running else 'not running'}. {now.trouble}".rstrip())
    for run in approvals.active(state):
        print(f"Run {run.run} of {run.plan.task.name} is {run.standing}.")
    print(f"This node's key: {Identity(state.secret).public.fingerprint}")
    for hospital, fingerprint in sorted(pins.Pins.of(open_ledger()).fingerprints.items()):
        print(f"  {fingerprint} is pinned for {hospital!r}")
    for task in state.tasks:
        report, folder = report_file(task), state.folders.get(task, "no watched folder")
        print(f"\n{task}: {folder}\n{describe_permissions(state, task)}")
        if (current := open_ledger().get(Current, task)) and current.held_back:
            print(f"{current.held_back} images were held back: their sums would describe too few patients.")
        if report.exists():
            print(f"At the start of the last run: {report.read_text().rstrip()}")
        print(status.describe(open_archive(), task))
