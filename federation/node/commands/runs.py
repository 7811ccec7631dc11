"""Deciding on runs, and reading what was sent."""

import argparse
import os
import sys

from federation.errors import ConferraError
from federation.node import activity, approvals, sent
from federation.node.approvals import KnownRun, Standing


def add_to(commands: argparse._SubParsersAction) -> None:
    runs = commands.add_parser("runs", help="list runs, or show what one would send")
    runs.add_argument("run", nargs="?", type=_number, metavar="RUN", help="its number")
    runs.set_defaults(command=_runs)
    approve = commands.add_parser("approve", help="show what a run would send, and let it go on")
    approve.add_argument("--yes", action="store_true", help="do not ask for confirmation")
    approve.set_defaults(command=_approve)
    refuse = commands.add_parser("refuse", help="keep out of a run, or take an approval back")
    refuse.set_defaults(command=_refuse)
    for command in (approve, refuse):
        command.add_argument("run", type=_number, metavar="RUN", help="its number")
    log = commands.add_parser("sent", help="show what has left for the hub")
    log.add_argument("--run", type=_number, help="only this run's")
    log.add_argument("--last", type=_number, default=50, metavar="N", help="how many entries (default 50)")
    log.add_argument("--json", action="store_true", help="every entry in full, one a line")
    log.set_defaults(command=_sent)


def _number(text: str) -> int:
    if not (text.isdecimal() and len(text) < 19):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _runs(options: argparse.Namespace) -> None:
    if options.run is not None:
        _show(approvals.find(options.run))
        return
    for run in (runs := approvals.runs()):
        print(f"Run {run.run} of {run.plan.task.name}, {run.plan.strategy}: {_standing(run)}")
    if not runs:
        print("The hub has announced no run.")
    elif any(run.active and run.standing is Standing.WAITING for run in runs):
        print("`conferra-node approve RUN` shows what would leave, then asks.")
    if not activity.current().running:
        print("The node is not working, so it hears of no new run. Start it with `conferra-node run`.")


def _standing(run: KnownRun) -> str:
    if run.decided and run.standing is not Standing.RULED_OUT:
        words = f"{run.standing} by {run.decided_by} on {run.decided.astimezone():%Y-%m-%d %H:%M}"
        return words if run.active else f"ended; {words}"
    return run.standing if run.active else "ended"


def _show(run: KnownRun) -> None:
    from federation.node.description import describe

    print(f"{describe(run).text()}\n\nState: {_standing(run)}.")


def _approve(options: argparse.Namespace) -> None:
    _show(run := approvals.find(options.run))
    if run.standing is Standing.RULED_OUT:
        raise ConferraError("This node does not serve that task, or serves it only in private runs.")
    if run.active and not options.yes:
        print("Approve it? [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise ConferraError("The run was not approved. In a script, pass --yes.")
    approvals.decide(run.key, True, _operator())
    print(f"Run {run.run} is approved. `conferra-node refuse {run.run}` takes that back.")


def _refuse(options: argparse.Namespace) -> None:
    approvals.decide(approvals.find(options.run).key, False, _operator())
    print(f"Run {options.run} is refused. Nothing more of it leaves; what has left stays in its model.")


def _operator() -> str:
    return os.environ.get("SUDO_USER") or os.environ.get("USER") or "the command line"


def _sent(options: argparse.Namespace) -> None:
    if options.json:
        sys.stdout.writelines(sent.export(options.run))
        return
    for entry in reversed(entries := sent.page(limit=options.last, run=options.run)):
        about = "" if entry.run is None else f"Run {entry.run}, round {entry.round}, {entry.phase}: "
        notes = [
            f"{entry.bytes:,} bytes, SHA-256 {entry.digest[:12]}" if entry.digest else "",
            "with own figures" if "figures" in entry.details else "",
            f"{entry.times:,} times that day" if entry.times > 1 else "",
        ]
        words = "; ".join(filter(None, [entry.summary.rstrip("."), *notes]))
        print(f"{entry.at.astimezone():%Y-%m-%d %H:%M:%S} {about}{words}")
    if not entries:
        print("Nothing has been sent.")
