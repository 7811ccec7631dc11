"""What a label table does, or would do, to a task's images. It may name patients: keep it at the node."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from federation.data.files import Skipped


@dataclass
class TableReport:
    #: False for a preview.
    written: bool
    #: None for a CSV file.
    sheet: str | None
    #: The heading of each role's column.
    columns: dict[str, str]
    headings: list[str]
    first_rows: list[list[str]]
    rows: int
    hidden_rows: int
    #: Rows by word.
    unknown_labels: dict[str, int]
    #: Images by label.
    by_label: Counter[str] = field(default_factory=Counter)
    #: Of the labelled images, those that had another label, and those that keep a person's other one.
    changed: int = 0
    kept: int = 0
    #: Rows, or sets of rows, that cover more than one image.
    spread: int = 0
    #: Rows that match no image, and how many of those will label theirs when it arrives.
    unmatched: list[Skipped] = field(default_factory=list)
    waiting: int = 0
    #: Rows that are ambiguous, contradict an image or each other, or have no label of the task.
    refused: list[Skipped] = field(default_factory=list)
    #: Values that cannot be read, in rows that are used all the same.
    notes: list[Skipped] = field(default_factory=list)
    #: Images by number.
    without_row: list[int] = field(default_factory=list)

    @property
    def labelled(self) -> int:
        return self.by_label.total()

    def summary(self) -> str:
        split = ", ".join(f"{label} {count:,}" for label, count in self.by_label.most_common())
        counts = {
            "Images that had another label": self.changed,
            "Images that keep a person's other label": self.kept,
            "Rows that label several images": self.spread,
            "Hidden or filtered rows, read like the others": self.hidden_rows,
            "Rows that match no image": len(self.unmatched),
            "Of these, kept for images that arrive later": self.waiting,
            "Rows that cannot be used": len(self.refused),
            "Values that cannot be read": len(self.notes),
            "Images with no row": len(self.without_row),
        }
        verb = "labelled" if self.written else "that would be labelled"
        lines = [f"Rows: {self.rows:,}.", f"Images {verb}: {self.labelled:,}{split and f' ({split})'}."]
        return "\n".join(lines + [f"{what}: {count:,}." for what, count in counts.items() if count])

    def details(self, without_row: Sequence[str], most: int | None) -> str:
        """`without_row` names those images. Each list stops after `most` entries."""
        lists = {
            "Unknown labels": [f"{word!r} ({count:,})" for word, count in self.unknown_labels.items()],
            "Rows that cannot be used": _lines(self.refused),
            "Rows that match no image": _lines(self.unmatched),
            "Values that cannot be read": _lines(self.notes),
            "Images with no row": without_row,
        }
        lines = []
        for title, entries in lists.items():
            if shown := entries[:most]:
                more = [f"and {len(entries) - len(shown):,} more"] if len(shown) < len(entries) else []
                lines += ["", f"{title}:", *(f"  {entry}" for entry in [*shown, *more])]
        return "\n".join(lines)


def _lines(rows: Sequence[Skipped]) -> list[str]:
    return [f"{row.name}: {row.reason}" for row in rows]
