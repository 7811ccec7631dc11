"""Plots of evidence, for pages and PDFs alike. Each takes named curves, so that models can share one."""

import math
import threading
from collections.abc import Mapping
from io import BytesIO
from itertools import cycle, pairwise
from typing import Any, Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import PercentFormatter

from federation.evaluation.histogram import Histogram, Points
from federation.reports.lettering import printable

#: Inches. On a phone one plot fills the width, and its lettering is then about the page's size.
SIZE = (3.2, 3.2)
_LONGEST_NAME = 30
_TICKS = (0, 0.25, 0.5, 0.75, 1)
#: Curves differ by dashes and markers too, so that colour is never needed.
_DASHES = ("-", "--", "-.", ":")
_MARKERS = ("o", "s", "^", "D", "v", "P", "X")
_ON_DARK = ("#56b4e9", "#e69f00", "#3ecfa4", "#f0e442", "#e39ac4", "#ff8c5a")
_ON_PAPER = ("#0067a3", "#b35c00", "#007a59", "#7a6f00", "#a8407f", "#5b4bb5")
#: matplotlib's settings and font cache belong to the whole process.
_DRAWING = threading.Lock()

Kind = Literal["roc", "calibration", "decision", "scores"]


def plot(
    kind: Kind, curves: Mapping[str, Histogram], form: Literal["svg", "png"] = "svg", *, dark: bool = False
) -> bytes:
    """`dark` suits the portal's pages, and otherwise it is for paper. `scores` is clear with one or two."""
    ink, faint = ("#e8edf4", "#6b7a90") if dark else ("#16202a", "#8a96a3")
    settings: dict[Any, Any] = {
        "font.size": 10,
        "legend.fontsize": 9,
        # Names come from users, and a dollar sign would start a formula.
        "text.parse_math": False,
        "svg.hashsalt": "conferra",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": cycler(color=_ON_DARK if dark else _ON_PAPER),
        **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), ink),
        **dict.fromkeys(("axes.edgecolor", "grid.color"), faint),
    }
    with _DRAWING, matplotlib.rc_context(settings):
        figure = Figure(layout="constrained")
        axes = figure.subplots()
        _KINDS[kind](axes, {_legend_name(name, at): each for at, (name, each) in enumerate(curves.items())})
        lines, names = axes.get_legend_handles_labels()
        figure.legend(lines, [name.strip() for name in names], loc="outside lower left", frameon=False)
        figure.set_size_inches(SIZE[0], SIZE[1] - 0.4 + 0.2 * max(len(names), 3))
        file = BytesIO()
        figure.savefig(
            file, format=form, dpi=200, transparent=dark, metadata={"Date": None} if form == "svg" else {}
        )
    return file.getvalue()


def _roc(axes: Axes, curves: Mapping[str, Histogram]) -> None:
    _lines(axes, {name: each.roc() for name, each in curves.items()})
    _reference(axes, [(0, 0), (1, 1)], "Chance")
    _shares(axes, "1 \u2212 specificity", "Sensitivity")


def _calibration(axes: Axes, curves: Mapping[str, Histogram]) -> None:
    _lines(axes, {name: each.calibration() for name, each in curves.items()}, every=1)
    _reference(axes, [(0, 0), (1, 1)], "Perfect calibration")
    _shares(axes, "Probability given", "Share that was positive")


def _decision(axes: Axes, curves: Mapping[str, Histogram]) -> None:
    """The references are for the first curve's prevalence."""
    _lines(axes, {name: each.decision_curve() for name, each in curves.items()})
    prevalence = next(iter(curves.values())).prevalence
    everyone = [(at / 100, prevalence - (1 - prevalence) * at / (100 - at)) for at in range(100)]
    _reference(axes, everyone, "Treat everyone")
    _reference(axes, [(0, 0), (1, 0)], "Treat nobody", dashes="-")
    top = max(0.01, *(each.prevalence for each in curves.values()))
    axes.set(xlim=(0, 1), ylim=(-0.15 * top, 1.1 * top), xlabel="Threshold probability", ylabel="Net benefit")
    axes.set_xticks(_TICKS)
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _scores(axes: Axes, curves: Mapping[str, Histogram]) -> None:
    """Bins may differ in width, so it is a bin's area that is its share."""
    hatches, colours = cycle(("", "////", "....", "xxxx")), cycle(range(len(_ON_DARK)))
    for name, histogram in curves.items():
        each = histogram.merged()
        edges = [min(each.edges, default=0) - 1, *each.edges, max(each.edges, default=0) + 1]
        for side, counts in (("Negative", each.negatives), ("Positive", each.positives)):
            widths = (upper - lower for lower, upper in pairwise(edges))
            heights = [count / sum(counts) / width for count, width in zip(counts, widths, strict=True)]
            label = f"{side} images" + (f",{name}" if len(curves) > 1 else "")
            axes.stairs(heights, edges, hatch=next(hatches), color=f"C{next(colours)}", lw=1.5, label=label)
    reach = max(map(abs, axes.get_xlim()))
    ticks = (0.001, 0.5, 0.999) if reach > 7 else (0.01, 0.1, 0.5, 0.9, 0.99)
    axes.set_xticks([math.log(tick / (1 - tick)) for tick in ticks], [f"{100 * tick:g}%" for tick in ticks])
    axes.set(xlabel="Probability (log-odds scale)", ylabel="Density", yticks=[])


_KINDS = {"roc": _roc, "calibration": _calibration, "decision": _decision, "scores": _scores}


def _lines(axes: Axes, curves: Mapping[str, Points], every: float = 0.25) -> None:
    for (name, points), dashes, marker in zip(curves.items(), cycle(_DASHES), cycle(_MARKERS), strict=False):
        xs, ys = [x for x, _ in points], [y for _, y in points]
        marked = every if len(points) > 2 else 1
        axes.plot(xs, ys, dashes, marker=marker, markevery=marked, markersize=4.5, lw=1.6, label=name)


def _reference(axes: Axes, points: Points, name: str, dashes: str = ":") -> None:
    axes.plot(
        *zip(*points, strict=True), dashes, color=matplotlib.rcParams["grid.color"], label=name, zorder=1
    )


def _shares(axes: Axes, across: str, up: str) -> None:
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=across, ylabel=up)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_TICKS)
        axis.set_major_formatter(PercentFormatter(1))


def _legend_name(name: str, position: int) -> str:
    """The spaces keep shortened names apart, and matplotlib from hiding one that starts with `_`."""
    text = printable(name)
    return " " + (text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…") + " " * position
