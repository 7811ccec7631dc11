"""Labelling the archive's images, and finding the labels that are likeliest to be wrong."""

import argparse
from datetime import datetime
from pathlib import Path

from federation.errors import ConferraError

_LISTED = 20


def add_to(commands: argparse._SubParsersAction) -> None:
    table = commands.add_parser("labels", help="label a task's images from a CSV or xlsx table")
    table.add_argument("--task", required=True, help="the task's name")
    what = table.add_mutually_exclusive_group(required=True)
    what.add_argument("table", nargs="?", type=Path, metavar="TABLE", help="a CSV or xlsx file")
    what.add_argument("--clear", action="store_true", help="take back all that such tables have said")
    table.add_argument("--preview", action="store_true", help="say what it would do, and change nothing")
    for name, form, meaning in (
        ("map", "WORD=LABEL", "read a word of the table as this label"),
        ("column", "ROLE=HEADING", "the file, instance, series, study, accession, patient or label column"),
    ):
        table.add_argument(
            f"--{name}", action="append", default=[], metavar=form, help=f"{meaning}; repeatable"
        )
    table.add_argument("--sheet", help="the workbook's sheet, if several have labels")
    table.add_argument(
        "--all-studies", action="store_true", help="let a row label all of a patient's studies"
    )
    table.add_argument("--all", action="store_true", help=f"list more than {_LISTED} problems of each kind")
    table.set_defaults(command=_labels)

    one = commands.add_parser("label", help="give or confirm an image's label")
    one.add_argument("image", type=int, metavar="IMAGE", help="as `images` and `mislabels` number them")
    one.add_argument("label", nargs="?", metavar="LABEL", help="or findings, as in 'effusion|mass'")
    one.add_argument("--undo", action="store_true", help="let its table or folder decide again")
    one.add_argument("--value", action="append", default=[], metavar="NAME=VALUE", help="a clinical variable")
    one.set_defaults(command=_label)

    doubted = commands.add_parser("mislabels", help="list the labels that are likeliest to be wrong")
    doubted.add_argument("--task", required=True, help="the task's name")
    doubted.add_argument("--limit", type=int, default=_LISTED, help="how many to list; 0 for all")
    doubted.add_argument("--stored", action="store_true", help="show the last list, without ranking again")
    doubted.add_argument("--architecture", help="the backbone, if the task's runs do not use the default")
    doubted.set_defaults(command=_mislabels)


def _pairs(option: str, written: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in written:
        # A table's word may have the sign in it, as in "CO-RADS>=4".
        left, sign, right = text.rpartition("=") if option == "map" else text.partition("=")
        if not sign:
            raise ConferraError(f"--{option} takes two parts with = between them, not {text!r}.")
        if pairs.setdefault(left.strip(), right.strip()) != right.strip():
            raise ConferraError(f"--{option} is given twice for {left!r}.")
    return pairs


def _labels(options: argparse.Namespace) -> None:
    from federation.data.tables import ChoiceNeededError
    from federation.node.archive.label_tables import clear_tables, label_from_table
    from federation.node.archive.store import open_archive
    from federation.node.archive.tasks import known_task
    from federation.progress import progress_bar

    archive = open_archive()
    task = known_task(archive, options.task)
    if options.clear:
        if options.preview:
            raise ConferraError("--clear has no preview.")
        with progress_bar() as progress:
            cleared = clear_tables(archive, task, progress)
        print(f"Images whose table label is taken back: {cleared:,}.")
        return
    try:
        with progress_bar() as progress:
            report = label_from_table(
                archive,
                task,
                options.table,
                mapping=_pairs("map", options.map),
                sheet=options.sheet,
                columns={role.lower(): heading for role, heading in _pairs("column", options.column).items()},
                all_studies=options.all_studies,
                write=not options.preview,
                progress=progress,
            )
    except ChoiceNeededError as error:
        headings = ", ".join(map(repr, error.headings))
        hint = f"--column ROLE=HEADING, among {headings}" if headings else error.sheets and "--sheet NAME"
        raise ConferraError(f"{error} Or choose with {hint}." if hint else str(error)) from error
    names = dict(map(tuple, archive.db.execute("SELECT id, name FROM images WHERE task = ?", [task.name])))
    without_row = [f"image {image} {names.get(image, '')}".rstrip() for image in report.without_row]
    print(f"Columns: {', '.join(f'{role} = {heading!r}' for role, heading in report.columns.items())}.")
    print(report.summary())
    if details := report.details(without_row, None if options.all else _LISTED):
        print(details)
    if report.unknown_labels:
        print(f"\nThe labels of {task.name}: {', '.join(task.labels)}. To map a word: --map 'WORD=LABEL'")
    if not (report.labelled or report.waiting):
        raise ConferraError("No row labels an image.")


def _label(options: argparse.Namespace) -> None:
    from federation.data.labels import label_text, parse_label
    from federation.node.archive import review, search
    from federation.node.archive.store import open_archive

    if options.undo and options.label is not None:
        raise ConferraError("Give either a label or --undo.")
    archive = open_archive()
    task = archive.task(search.image(archive, options.image).task)
    with archive.transaction():
        if options.undo or options.label is not None:
            review.set_label(
                archive, [options.image], None if options.undo else parse_label(options.label, task)
            )
        if options.value:
            review.set_values(archive, options.image, _pairs("value", options.value))
    image = search.image(archive, options.image)
    label = "no label" if image.label is None else f"{label_text(image.label, task)}, from a {image.origin}"
    values = "".join(f" {name}: {value}." for name, value in image.values.items())
    print(f"Image {image.id}: {label}.{values}")


def _mislabels(options: argparse.Namespace) -> None:
    from federation.data.labels import label_text
    from federation.methods import ArchitectureName
    from federation.node.archive import mislabels, search
    from federation.node.archive.store import open_archive
    from federation.node.archive.tasks import known_task
    from federation.progress import progress_bar

    if options.architecture not in (None, *ArchitectureName):
        raise ConferraError(f"--architecture is one of: {', '.join(ArchitectureName)}.")
    archive = open_archive()
    task = known_task(archive, options.task)
    if not options.stored:
        with progress_bar() as progress:
            mislabels.find(task, progress, options.architecture and ArchitectureName(options.architecture))
    if (ranked := mislabels.ranked_at(archive, task)) is None:
        raise ConferraError(f"The labels of {task.name} have not been ranked. Leave out --stored.")
    when = f"{datetime.fromtimestamp(ranked):%Y-%m-%d %H:%M}"
    print(f"Labels that the model doubts: {mislabels.count(archive, task):,} (ranked {when}).")
    found = mislabels.suspects(archive, task, limit=options.limit or -1)
    for image, label, suggested, score in found:
        change = f"{label_text(label, task)} -> {label_text(suggested, task)}"
        print(f"{image:>7}  {score:.2f}  {change}  {search.image(archive, image).name}".rstrip())
    if found:
        print("Look at each, then confirm or change it: conferra-node label IMAGE LABEL")
