"""`conferra predict`, one file at a time."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from explain.faithfulness import faithfulness
from explain.heatmaps import heatmap
from explain.methods import Method
from federation.data.synthetic import is_synthetic
from federation.errors import ConferraError
from federation.imaging.display import to_png
from federation.imaging.editing import Box, crop
from federation.imaging.files import read_file
from federation.imaging.reader import read_image
from federation.imaging.scan import Scan
from federation.models.inference import Model, Reading
from federation.models.opinion import Opinion, Status
from portal.cases.subjects import overlaid, subject_of
from portal.console.outputs import PngNames


@dataclass(frozen=True)
class Predictor:
    model: Model
    methods: list[Method]
    names: PngNames | None
    label: str | None
    box: Box | None
    frame: int | None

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
        result = {
            "file": file,
            "model_version": self.model.version,
            **reading.opinion.model_dump(mode="json"),
            "overlays": {},
            "faithfulness": {},
            "seconds": {"opinion": time.perf_counter() - began},
            "notes": self.model.card.notes,
        }
        if scan is not None and reading.opinion.explained_label:
            self._explain(Path(file), scan, reading, self.label or reading.opinion.explained_label, result)
        return result

    def _read(self, file: Path) -> tuple[Scan, Reading]:
        data = read_file(file)
        scans = read_image(data).scans
        if self.frame is not None and not 1 <= self.frame <= len(scans):
            raise ConferraError(f"There is no frame {self.frame}: the file has {len(scans)}.")
        scan = scans[(self.frame or 1) - 1]
        reading = self.model.read(crop(scan, self.box) if self.box else scan, synthetic=is_synthetic(data))
        if reading.opinion.status is not Status.DECLINED:
            if len(scans) > 1 and self.frame is None:
                return scan, _declined(f"The file has {len(scans)} frames. Choose one with --frame.")
            if self.model.task.wants_crop and not self.box:
                return scan, _declined("This model judges a region around a finding. Mark it with --crop.")
        return scan, reading

    def _explain(self, file: Path, scan: Scan, reading: Reading, label: str, result: dict[str, Any]) -> None:
        index = self.model.task.label_index(label)
        if index is None or self.names is None:
            return
        subject = subject_of(self.model, reading)
        result["explained_label"] = self.model.task.labels[index]
        for method in self.methods:
            began = time.perf_counter()
            heat = heatmap(subject, method, index)
            path = self.names.new(file, f"-{method}")
            path.write_bytes(to_png(overlaid(scan, heat, self.box)))
            result["overlays"][method], result["seconds"][method] = str(path), time.perf_counter() - began
            began = time.perf_counter()
            result["faithfulness"][method] = asdict(faithfulness(subject, heat, index))
            result["seconds"]["faithfulness"] = (
                result["seconds"].get("faithfulness", 0) + time.perf_counter() - began
            )


def as_text(result: dict[str, Any]) -> str:
    lines = [f"{result['file']}: {result['status']}. {result['statement'] or result['reason']}"]
    if probabilities := result["probabilities"]:
        ranked = sorted(probabilities.items(), key=lambda item: -item[1])
        lines.append(
            "  " + ", ".join(f"{label} {min(max(share, 0.001), 0.999):.1%}" for label, share in ranked)
        )
    lines += [
        f"  {path}: {result['faithfulness'][method]['words']}" for method, path in result["overlays"].items()
    ]
    return "\n".join(lines)


def _declined(reason: str) -> Reading:
    return Reading(Opinion(status=Status.DECLINED, reason=reason))
