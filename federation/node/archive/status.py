"""The archive's part of `conferra-node status`."""

from federation.node.archive import search
from federation.node.archive.sources import Source, Trouble, problems, sources_of
from federation.node.archive.store import Archive
from federation.node.archive.training import unused

#: Of each kind of problem.
MOST_LISTED = 20


def describe(archive: Archive, task_name: str) -> str:
    task = next((task for task in archive.tasks() if task.name == task_name), None)
    if task is None:
        return "The archive has no images of this task yet."
    counts = search.counts(archive, task)
    states = ", ".join(f"{number:,} {state}" for state, number in counts.by_state.items() if number)
    labels = ", ".join(f"{number:,} {label}" for label, number in counts.by_label.items())
    lines = [
        f"Archive: {states or 'no images'}.",
        f"Ready to train: {counts.training:,} images of {counts.patients:,} patients.",
        f"Labels: {labels}; {counts.unlabelled:,} unlabelled.",
    ]
    if counts.by_reason:
        reasons = ", ".join(f"{number:,} {check}" for check, number in counts.by_reason.items())
        lines.append(f"Quarantined for: {reasons}.")
    lines += map(_source_line, sources_of(archive, task_name))
    return "\n".join([*lines, *problem_lines(archive, task_name, MOST_LISTED)])


def problem_lines(archive: Archive, task_name: str, limit: int) -> list[str]:
    """A limit of -1 gives all."""
    lines = []
    for heading, found in (
        ("Not used:", unused(archive, archive.task(task_name), limit)),
        ("Problems in images that are used:", problems(archive, task_name, Trouble.NOTE, limit=limit)),
    ):
        lines += [heading, *(printable(f"  {each.name}: {each.reason}") for each in found)] if found else []
    if 0 <= limit < len(lines):
        lines.append(f"To list all: conferra-node images --task {task_name} --problems")
    return lines


def printable(text: str) -> str:
    """A file's name could otherwise steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _source_line(source: Source) -> str:
    if source.running and source.done < source.total:
        news = f"{source.activity}, {source.done:,} of {source.total:,}."
    else:
        news = source.error or (source.tally.summary() if source.total else "")
    return printable(f"Source {source.id} ({source.kind}) {source.name} {news}".rstrip())
