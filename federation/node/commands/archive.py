"""Importing, listing, reviewing and withdrawing the archive's images."""

import argparse
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from federation.errors import ConferraError

if TYPE_CHECKING:
    from federation.data.tasks import Task
    from federation.node.archive.records import Image
    from federation.node.archive.search import Query
    from federation.node.archive.store import Archive
    from federation.node.archive.withdrawal import Withdrawal

_STATES = ("passed", "quarantined", "accepted", "rejected")


def add_to(commands: argparse._SubParsersAction) -> None:
    importing = commands.add_parser("import", help="copy folders or zips of images into the archive")
    importing.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a folder or a zip")
    importing.add_argument("--task", required=True, help="the task's name")
    importing.set_defaults(command=_import)

    images = commands.add_parser("images", help="list or search a task's images")
    images.add_argument("--task", required=True, help="the task's name")
    images.add_argument("--limit", type=int, default=50, help="how many to list; 0 for all")
    images.add_argument("--after", type=int, metavar="IMAGE", help="begin after this image")
    images.add_argument("--problems", action="store_true", help="list all that does not train, and why")
    images.set_defaults(command=_images)

    accept = commands.add_parser("accept", help="let quarantined images train")
    accept.add_argument("--text-seen", action="store_true", help="their burned-in text identifies nobody")
    accept.add_argument(
        "--black-out",
        nargs=4,
        type=int,
        action="append",
        metavar=("X", "Y", "WIDTH", "HEIGHT"),
        help="first erase this box, in pixels from the top left; may be repeated",
    )
    accept.set_defaults(command=_accept)
    reject = commands.add_parser("reject", help="keep images out of training")
    reject.set_defaults(command=_reject)
    for command in (accept, reject):
        command.add_argument("images", nargs="*", type=int, metavar="IMAGE", help="as `images` numbers them")
        command.add_argument("--task", help="with filters, in the place of numbers")
        command.add_argument("--undo", action="store_true", help="let the checks decide again")
    for command in (images, accept, reject):
        _add_filters(command)

    withdraw = commands.add_parser("withdraw", help="erase a patient from every task, for good")
    withdraw.add_argument("patient", nargs="?", metavar="PATIENT", help="an id or pseudonym; else asked")
    withdraw.add_argument("--yes", action="store_true", help="do not ask for confirmation")
    withdraw.add_argument("--list", action="store_true", help="show past withdrawals and their runs")
    withdraw.set_defaults(command=_withdraw)


def _add_filters(command: argparse.ArgumentParser) -> None:
    filters = command.add_argument_group("filters")
    filters.add_argument("--state", choices=_STATES)
    filters.add_argument("--label", help="a label, or one finding")
    filters.add_argument("--unlabelled", action="store_true")
    filters.add_argument("--reason", default="", help="a failed check, as `status` names it")
    filters.add_argument("--modality", default="", help="such as CT")
    filters.add_argument("--source", type=int, help="its number, as `status` shows it")
    filters.add_argument(
        "--search", default="", metavar="TEXT", help="a patient id, pseudonym, accession number, UID or path"
    )


def _open(task_name: str) -> tuple["Archive", "Task"]:
    from federation.node.archive.store import open_archive
    from federation.node.archive.tasks import known_task

    archive = open_archive()
    return archive, known_task(archive, task_name)


def _query(options: argparse.Namespace, task: "Task") -> "Query":
    from federation.models.admission import Check
    from federation.node.archive.records import CONFLICT, State
    from federation.node.archive.search import Query

    label = None if options.label is None else task.label_index(options.label)
    if options.label is not None and label is None:
        raise ConferraError(f"{options.label!r} is not a label of {task.name}: {', '.join(task.labels)}.")
    if options.reason not in ("", *Check, CONFLICT):
        raise ConferraError(f"{options.reason!r} is not a check: {', '.join([*Check, CONFLICT])}.")
    return Query(
        state=options.state and State(options.state),
        label=label,
        unlabelled=options.unlabelled,
        reason=options.reason,
        modality=options.modality,
        source=options.source and max(min(options.source, sys.maxsize), 0),
        text=options.search.strip(),
    )


def _import(options: argparse.Namespace) -> None:
    from federation.node.archive.folders import import_folder
    from federation.node.archive.status import describe
    from federation.node.archive.zips import import_zip
    from federation.progress import progress_bar

    archive, task = _open(options.task)
    for path in options.paths:
        try:
            with progress_bar() as progress:
                tally = (import_folder if path.is_dir() else import_zip)(archive, task, path, progress)
        except KeyboardInterrupt:
            raise ConferraError("The import was stopped. The same command carries on.") from None
        print(tally.summary())
    print(describe(archive, task.name))


def _images(options: argparse.Namespace) -> None:
    from federation.node.archive import search, status

    archive, task = _open(options.task)
    if options.problems:
        print("\n".join(status.problem_lines(archive, task.name, -1)) or "Every image trains.")
        return
    query = _query(options, task)
    found = search.find(archive, task, query, limit=options.limit or -1, after=options.after)
    for image in found:
        print("\t".join(map(status.printable, _cells(image, task))))
    print(f"{len(found):,} of {search.count(archive, task, query):,} images.", file=sys.stderr)


def _cells(image: "Image", task: "Task") -> list[str]:
    from federation.node.archive.records import label_names
    from federation.node.archive.training import why_unused

    label = "-" if image.label is None else "|".join(label_names(task, image.label)) or "no finding"
    name = (image.name or "-") + (f" (frame {image.frame + 1})" if image.frames > 1 else "")
    return [str(image.id), image.state, label, image.patient, name, "" if image.trains else why_unused(image)]


def _chosen(options: argparse.Namespace, only_state: str | None = None) -> tuple["Archive", list[int]]:
    from federation.node.archive.search import Query, ids
    from federation.node.archive.store import open_archive

    if options.images and not options.task:
        return open_archive(), options.images
    if options.task and not options.images:
        archive, task = _open(options.task)
        if _query(options, task) != Query():
            options.state = options.state or only_state
            return archive, ids(archive, task, _query(options, task))
    raise ConferraError("Give the images' numbers, or --task and a filter such as --state quarantined.")


def _accept(options: argparse.Namespace) -> None:
    from federation.imaging.editing import Box
    from federation.node.archive import review

    archive, images = _chosen(options, "accepted" if options.undo else "quarantined")
    if options.undo:
        print(f"Images left to the checks: {review.undecide(archive, images):,}.")
    elif options.black_out:
        with archive.transaction():
            for image in images:
                review.black_out(archive, image, [Box(*numbers) for numbers in options.black_out])
        print(f"Images blacked out and accepted: {len(images):,}.")
    else:
        accepted = review.accept(archive, images, options.text_seen)
        print(f"Images accepted: {accepted:,}.")
        if left := len(set(images)) - accepted:
            print(f"Left for burned-in text: {left:,}. Look at them, then add --black-out or --text-seen.")


def _reject(options: argparse.Namespace) -> None:
    from federation.node.archive import review

    archive, images = _chosen(options, "rejected" if options.undo else None)
    if options.undo:
        print(f"Images left to the checks: {review.undecide(archive, images):,}.")
    else:
        print(f"Images rejected: {review.reject(archive, images):,}.")


def _withdraw(options: argparse.Namespace) -> None:
    from federation.node.archive import withdrawal
    from federation.node.archive.store import open_archive

    archive = open_archive()
    if options.list:
        print("\n".join(map(_describe, withdrawal.past(archive))) or "No patient has been withdrawn.")
        return
    patient = options.patient or _ask("The patient's id or pseudonym: ")
    if not options.yes:
        print(_describe(withdrawal.preview(archive, patient)))
        if _ask("Erase them and bar the patient? This cannot be undone. [y/N] ").lower() not in ("y", "yes"):
            raise ConferraError("Nothing was withdrawn. Answer y, or add --yes.")
    done = withdrawal.withdraw(archive, patient)
    print(_describe(done))
    if not done.images:
        print("No image has that id; check its spelling. Any that arrives with it will be refused.")


def _ask(question: str) -> str:
    print(question, end="", flush=True)
    return sys.stdin.readline().strip()


def _describe(withdrawal: "Withdrawal") -> str:
    when = f", withdrawn on {_day(withdrawal.time)}" if withdrawal.time else ""
    runs = [f"  Used by run {run.number} of {run.task} on {_day(run.time)}." for run in withdrawal.runs]
    heading = f"Patient {withdrawal.patient}{when}. Images: {withdrawal.images:,}."
    return "\n".join([heading, *(runs or ["  No run has used them."])])


def _day(time: float) -> str:
    return datetime.fromtimestamp(time).date().isoformat()
