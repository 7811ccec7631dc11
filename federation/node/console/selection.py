"""Which of a task's images a URL asks for. The list of thumbnails and the viewer's queue share it."""

from dataclasses import dataclass

from flask import abort, request

from federation.data.labels import label_text
from federation.data.tasks import Task
from federation.node.archive import mislabels, search
from federation.node.archive.records import State
from federation.node.archive.store import open_archive
from federation.node.console.context import login
from federation.node.console.routing import number_in_url

#: A person would stop long before.
_MOST_SUSPECTS = 2000
_ARGUMENTS = ("state", "label", "reason", "source", "found", "suspects")


@dataclass(frozen=True)
class Selection:
    task: Task

    @property
    def arguments(self) -> dict[str, str]:
        return {name: value for name in _ARGUMENTS if (value := request.args.get(name))}

    @property
    def text(self) -> str:
        if "found" not in self.arguments:
            return ""
        # Showing every image instead would pass them off as that patient's.
        return login().searches.get(request.args["found"]) or abort(404, "That search is over. Search again.")

    @property
    def query(self) -> search.Query:
        return search.Query(
            state=next((state for state in State if state == request.args.get("state")), None),
            label=number_in_url("label"),
            unlabelled=request.args.get("label") == "none",
            reason=request.args.get("reason", ""),
            source=number_in_url("source"),
            text=self.text,
        )

    @property
    def title(self) -> str:
        if "suspects" in self.arguments:
            return "Likely mislabels"
        if self.query.state is State.QUARANTINED:
            return "Quarantine"
        return "Unlabelled images" if self.query.unlabelled else "Images"

    def suggestions(self) -> dict[int, str]:
        """By image, the likeliest mislabel first."""
        if "suspects" not in self.arguments:
            return {}
        found = mislabels.suspects(open_archive(), self.task, 0, _MOST_SUSPECTS)
        return {suspect.image: label_words(self.task, suspect.suggested) for suspect in found}

    def ids(self) -> list[int]:
        if "suspects" in self.arguments:
            return list(self.suggestions())
        return search.ids(open_archive(), self.task, self.query)


def label_words(task: Task, label: int | None) -> str:
    return "No label" if label is None else label_text(label, task).replace("|", ", ")
