"""Curves of held-out figures by round, laid out for an SVG template."""

from dataclasses import dataclass

from portal.runs.progress import RunProgress

LEFT, RIGHT, TOP, BOTTOM = 44, 326, 10, 150
HUES = 6
METRICS = {"loss": "Loss", "accuracy": "Accuracy", "auc": "AUC"}


@dataclass
class Series:
    name: str
    #: Written at the line's end, so that colour is not the only key.
    mark: str
    style: str
    points: list[tuple[float, float]]

    @property
    def line(self) -> str:
        """Joined here, since a template takes ten times as long over the curves of 200 hospitals."""
        return " ".join(f"{x},{y}" for x, y in self.points)


@dataclass
class Chart:
    title: str
    series: list[Series]
    rounds: list[tuple[int, float]]
    levels: list[tuple[str, float]]


def charts_of(progress: RunProgress) -> list[Chart]:
    return [chart for metric in METRICS if (chart := _chart(progress, metric))]


def _chart(progress: RunProgress, metric: str) -> Chart | None:
    curves = [
        (member.hospital.name, str(index + 1), f"hue-{index % HUES}", member.figures)
        for index, member in enumerate(progress.members)
    ] + [("All hospitals", "", "overall", dict(progress.figures))]
    values = [
        {number: own[metric] for number, own in figures.items() if own and own[metric] is not None}
        for *_, figures in curves
    ]
    if not values[-1]:
        return None
    everything = [value for curve in values for value in curve.values()]
    low, high = (0, max(*everything, 0.01)) if metric == "loss" else (min(*everything, 0.9), 1)
    first, last = min(progress.figures), max(progress.figures)

    def x(number: int) -> float:
        return round(LEFT + (RIGHT - LEFT) * ((number - first) / (last - first) if last > first else 0.5), 1)

    def y(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (value - low) / (high - low), 1)

    return Chart(
        title=METRICS[metric],
        series=[
            Series(name, mark, style, [(x(number), y(value)) for number, value in sorted(curve.items())])
            for (name, mark, style, _), curve in zip(curves, values, strict=True)
            if curve
        ],
        rounds=[(number, x(number)) for number in range(first, last + 1, (last - first) // 8 + 1)],
        levels=[(f"{level:.2f}", y(level)) for level in (low, (low + high) / 2, high)],
    )
