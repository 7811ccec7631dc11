"""`conferra predict`, one file at a time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from django.utils.text import slugify
from PIL import Image

from explain.faithfulness import faithfulness
from explain.heatmaps import heatmap
from explain.methods import Method
from federation.data.synthetic import is_synthetic
from federation.data.variables import Values
from federation.errors import ConferraError
from federation.imaging.display import render, to_png
from federation.imaging.editing import Box, crop
from federation.imaging.files import read_file
from federation.imaging.reader import read_image
from federation.imaging.scan import Scan
from federation.models.inference import Model, Reading
from federation.models.opinion import Opinion, Status
from federation.reports import findings, values
from federation.reports.marks import marks_of, outlined
from portal.cases.applicable import unavailable
from portal.cases.subjects import overlaid, subject_for
from portal.console.outputs import PngNames


@dataclass(frozen=True)
class Predictor:
    model: Model
    methods: list[Method]
    names: PngNames | None
    label: str | None
    box: Box | None
    frame: int | None
    values: Values

    def __post_init__(self) -> None:
        task = self.model.task
        if self.label and task.label_index(self.label) is None:
            raise ConferraError(f"The model has no label {self.label!r}. It has: {', '.join(task.labels)}.")

    def predict(self, file: str) -> dict[str, Any]:
        began = time.perf_counter()
        try:
            scan, reading = self._read(Path(file))
        except ConferraError as error:
            scan, reading = None, Reading(Opinion(status=Status.UNREADABLE, reason=str(error)))
        opinion, reasons = reading.opinion, unavailable(self.model.plan)
        variables = values.shown(self.model.plan, self.values, opinion)
        result = {
            "file": file,
            "model_version": self.model.version,
            **opinion.model_dump(mode="json"),
            "findings": findings.described(opinion),
            "variables": [{**asdict(each), "words": each.words} for each in variables],
            "overlays": {},
            "faithfulness": {},
            "unavailable": {method: reasons[method] for method in self.methods if method in reasons},
            "seconds": {"opinion": time.perf_counter() - began},
            "notes": self.model.card.notes,
        }
        if scan is not None and opinion.explained_label:
            self._add_boxes(Path(file), scan, opinion, result)
            self._explain(Path(file), scan, reading, result)
        return result

    def _read(self, file: Path) -> tuple[Scan, Reading]:
        data = read_file(file)
        scans = read_image(data).scans
        if self.frame is not None and not 1 <= self.frame <= len(scans):
            raise ConferraError(f"There is no frame {self.frame}: the file has {len(scans)}.")
        scan = scans[(self.frame or 1) - 1]
        # First, since the gate would take a whole slice for the wrong kind of image, and say no more.
        if self.model.task.wants_crop and not self.box:
            return scan, _declined("This model judges a region around a finding. Mark it with --crop.")
        seen = crop(scan, self.box) if self.box else scan
        reading = self.model.read(seen, synthetic=is_synthetic(data), values=self.values)
        if reading.opinion.status is not Status.DECLINED and len(scans) > 1 and self.frame is None:
            return scan, _declined(f"The file has {len(scans)} frames. Choose one with --frame.")
        return scan, reading

    def _add_boxes(self, file: Path, scan: Scan, opinion: Opinion, result: dict[str, Any]) -> None:
        marks = marks_of(opinion, self.model.task.labels, self.box or Box(0, 0, scan.width, scan.height))
        if marks is None:
            return
        result["boxes"] = [{**asdict(mark), "words": mark.words} for mark in marks]
        if self.names:
            path = self.names.new(file, "-boxes")
            path.write_bytes(to_png(np.array(outlined(Image.fromarray(render(scan)), marks))))
            result["boxes_png"] = str(path)

    def _explain(self, file: Path, scan: Scan, reading: Reading, result: dict[str, Any]) -> None:
        """The label that was asked for, or else the usual one and every other finding that is suggested."""
        task, opinion = self.model.task, reading.opinion
        methods = [method for method in self.methods if method not in result["unavailable"]]
        index = task.label_index(self.label or opinion.explained_label or "")
        if index is None or not methods:
            return
        result["explained_label"] = first = task.labels[index]
        for label in dict.fromkeys([first, *([] if self.label else findings.suggested(opinion))]):
            maps = self._draw(file, scan, reading, label, methods, result["seconds"])
            if label == first:
                result |= maps
            if opinion.findings:
                result["findings"][label] |= maps

    def _draw(
        self,
        file: Path,
        scan: Scan,
        reading: Reading,
        label: str,
        methods: list[Method],
        seconds: dict[str, float],
    ) -> dict[str, dict[str, Any]]:
        assert self.names is not None
        subject, index = subject_for(self.model, reading, self.model.task.labels.index(label))
        finding = f"-{slugify(label)}" if reading.opinion.findings else ""
        maps: dict[str, dict[str, Any]] = {"overlays": {}, "faithfulness": {}}
        for method in methods:
            with _timed(seconds, method):
                heat, path = heatmap(subject, method, index), self.names.new(file, f"{finding}-{method}")
                path.write_bytes(to_png(overlaid(scan, heat, self.box)))
            maps["overlays"][method] = str(path)
            with _timed(seconds, "faithfulness"):
                maps["faithfulness"][method] = asdict(faithfulness(subject, heat, index))
        return maps


def as_text(result: dict[str, Any]) -> str:
    details = []
    if probabilities := result["probabilities"]:
        ranked = sorted(probabilities.items(), key=lambda item: -item[1])
        details.append(", ".join(f"{label} {min(max(share, 0.001), 0.999):.1%}" for label, share in ranked))
        details += [each["words"] for each in [*result["variables"], *(result["boxes"] or ())]]
        details += [result["boxes_png"]] if "boxes_png" in result else []
        details += [f"No {method}. {reason}" for method, reason in result["unavailable"].items()]
    for maps in (result["findings"] or {"": result}).values():
        drawn = maps.get("overlays", {})
        details += [f"{path}: {maps['faithfulness'][method]['words']}" for method, path in drawn.items()]
    headline = f"{result['file']}: {result['status']}. {result['statement'] or result['reason']}"
    return "\n  ".join([headline, *details])


@contextmanager
def _timed(seconds: dict[str, float], name: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    seconds[name] = seconds.get(name, 0) + time.perf_counter() - began


def _declined(reason: str) -> Reading:
    return Reading(Opinion(status=Status.DECLINED, reason=reason))
