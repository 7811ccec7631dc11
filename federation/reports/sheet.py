"""The picture of the secondary capture. Its caveats are in the pixels, since a viewer shows little else."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from federation.reports import lettering, wording
from federation.reports.panels import Panel, panel_count, panels
from federation.reports.report import Report

_SIDE = 640
_GAP = 16
_WHITE, _GREY, _AMBER = "#ffffff", "#c4ccd4", "#ffc857"


def sheet(report: Report) -> np.ndarray:
    """(H, W, 3) uint8: the words, then the picture beside its overlays."""
    across = 2 if panel_count(report) in (1, 2, 4) else 3
    width = across * (_SIDE + _GAP) - _GAP
    scores = "; ".join(f"{name} {wording.percent(score)}" for name, score in wording.scores(report))
    parts = [
        *(_text(notice, width, 22, _AMBER) for notice in wording.notices(report)),
        _text(f"{report.task_title}. {wording.standing(report)}.", width, 22, _GREY),
        _text(report.headline, width, 30, _WHITE),
        _text(scores and f"{wording.scores_title(report)}: {scores}", width, 22, _WHITE),
        _text(wording.coverage(report), width, 22, _WHITE),
        *(
            _text(f"{title}. {' '.join(lines)}", width, 22, _WHITE)
            for title, lines in wording.lists(report).items()
        ),
    ]
    cells = [_panel(panel) for panel in panels(report, _SIDE)]
    parts += [_beside(cells[start : start + across]) for start in range(0, len(cells), across)]
    origin = f"{wording.UNVERIFIED} Conferra model version {report.model_version}, case {report.case_id}."
    parts.append(_text(" ".join([*wording.notes(report), origin]), width, 18, _GREY))
    return np.pad(np.array(_stacked(parts)), ((_GAP, _GAP), (_GAP, _GAP), (0, 0)))


def _panel(panel: Panel) -> Image.Image:
    parts = [panel.image, _text(panel.title, _SIDE, 22, _WHITE)]
    if panel.colour_bar:
        parts.append(panel.colour_bar.resize((_SIDE, 12)))
    return _stacked(parts + [_text(caption, _SIDE, 18, _GREY) for caption in panel.captions])


def _stacked(parts: Sequence[Image.Image]) -> Image.Image:
    parts = [part for part in parts if part.height]
    tops = np.cumsum([0, *(part.height + _GAP // 2 for part in parts)]).tolist()
    stack = Image.new("RGB", (max(part.width for part in parts), tops[-1]))
    for part, top in zip(parts, tops, strict=False):
        stack.paste(part, (0, top))
    return stack


def _beside(cells: Sequence[Image.Image]) -> Image.Image:
    row = Image.new("RGB", (len(cells) * (_SIDE + _GAP) - _GAP, max(cell.height for cell in cells)))
    for index, cell in enumerate(cells):
        row.paste(cell, (index * (_SIDE + _GAP), 0))
    return row


def _text(text: str, width: int, size: int, colour: str) -> Image.Image:
    font = ImageFont.truetype(lettering.REGULAR, size, layout_engine=ImageFont.Layout.BASIC)
    lines, leading = list(_wrapped(lettering.printable(text), font, width)), round(1.3 * size)
    block = Image.new("RGB", (width, len(lines) * leading))
    for index, line in enumerate(lines):
        ImageDraw.Draw(block).text((0, index * leading), line, colour, font)
    return block


def _wrapped(text: str, font: ImageFont.FreeTypeFont, width: int) -> Iterator[str]:
    line = ""
    for word in text.split():
        if line and font.getlength(f"{line} {word}") > width:
            yield line
            line = ""
        line = f"{line} {word}".lstrip()
        while font.getlength(line) > width:
            fits = next(end for end in range(len(line)) if font.getlength(line[: end + 1]) > width)
            yield line[:fits]
            line = line[fits:]
    if line:
        yield line
