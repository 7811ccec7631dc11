"""A case as a PDF, to print or file."""

from io import BytesIO
from itertools import zip_longest

import PIL.Image
from reportlab.graphics.shapes import Drawing, Rect
from reportlab.lib.colors import HexColor
from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import Flowable, Image, Spacer

from federation.reports import lettering, wording
from federation.reports.panels import Panel, panel_count, panels
from federation.reports.report import Report
from portal.cases.exports import paper

_GAP = 12
_PIXELS_PER_POINT = 3

_BLUE = HexColor("#2a6496")
_HEADLINE = ParagraphStyle("headline", paper.BODY, fontSize=13, leading=17)


def pdf_report(report: Report) -> bytes:
    story = [*_header(report), *_result(report), *_pictures(report), *_closing(report)]
    name = f"Case {report.case_id}{' (synthetic)' * report.synthetic}"
    return paper.document(story, title=f"Conferra case {report.case_id}", footer=name)


def _header(report: Report) -> list[Flowable]:
    facts = {
        "Reference": report.reference or "None given",
        "Case": report.case_id,
        "Created": f"{report.created:%Y-%m-%d %H:%M %Z}",
        "Model version": report.model_version,
    }
    rows = [[paper.text(name, paper.STRONG), paper.text(value)] for name, value in facts.items()]
    typed = [report.reference, report.clinician_note, report.task_title, report.headline, *report.notes]
    typed += [row.name for row in wording.scores(report)]
    typed += [line for lines in wording.lists(report).values() for line in lines]
    return [
        paper.text(report.task_title, paper.TITLE),
        *(paper.text(notice, paper.NOTICE) for notice in wording.notices(report)),
        Spacer(0, 8),
        paper.table(rows, [90, paper.WIDTH - 90]),
        *(
            [paper.text(lettering.CODES_EXPLAINED, paper.SMALL)]
            if any(map(lettering.needs_codes, typed))
            else []
        ),
    ]


def _result(report: Report) -> list[Flowable]:
    story = [paper.text(wording.standing(report), paper.HEADING), paper.text(report.headline, _HEADLINE)]
    if rows := [
        [paper.text(name), paper.text(wording.percent(p)), _bar(p)] for name, p in wording.scores(report)
    ]:
        story += [
            paper.text(wording.scores_title(report), paper.HEADING),
            paper.table(rows, [paper.WIDTH - 290, 50, 240]),
        ]
    if coverage := wording.coverage(report):
        story += [Spacer(0, 4), paper.text(coverage)]
    for title, lines in wording.lists(report).items():
        story += paper.section(title, lines)
    return story


def _pictures(report: Report) -> list[Flowable]:
    across = 2 if panel_count(report) < 3 else 3
    side = (paper.WIDTH - (across - 1) * _GAP) / across
    cells = [_panel(panel, side) for panel in panels(report, round(side * _PIXELS_PER_POINT))]
    story: list[Flowable] = []
    for row in zip_longest(*[iter(cells)] * across, fillvalue=""):
        grid = paper.table([row], [side + _GAP] * (across - 1) + [side], split=False)
        grid.setStyle([("RIGHTPADDING", (0, 0), (-2, -1), _GAP), ("RIGHTPADDING", (-1, 0), (-1, -1), 0)])
        story += [Spacer(0, _GAP), grid]
    return story


def _panel(panel: Panel, side: float) -> list[Flowable]:
    width, height = (length / _PIXELS_PER_POINT for length in panel.image.size)
    cell = [_image(panel.image, width, height), Spacer(0, 3), paper.text(panel.title, paper.STRONG)]
    if panel.colour_bar:
        cell += [Spacer(0, 2), _image(panel.colour_bar, side, 5)]
    return cell + [paper.text(caption, paper.SMALL) for caption in panel.captions]


def _closing(report: Report) -> list[Flowable]:
    review = [wording.agreement(report), report.clinician_note]
    return [
        *paper.section("About this result", wording.notes(report)),
        *paper.section("Clinician's review", review),
    ]


def _bar(probability: float) -> Drawing:
    length = 234
    bar = Drawing(length, 11)
    bar.add(Rect(0, 1, length, 7, fillColor=paper.PALE, strokeColor=None))
    bar.add(Rect(0, 1, length * probability, 7, fillColor=_BLUE, strokeColor=None))
    return bar


def _image(image: PIL.Image.Image, width: float, height: float) -> Image:
    file = BytesIO()
    # reportlab embeds a JPEG as it is, and would recompress anything else.
    image.save(file, "JPEG", quality=95, subsampling=0)
    return Image(BytesIO(file.getvalue()), width, height, hAlign="LEFT")
