"""A model card as a PDF: what the version's page shows, to print or file."""

from collections.abc import Iterator
from io import BytesIO

from django.utils import timezone
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.utils import ImageReader
from reportlab.platypus import Flowable, Image, Spacer

from federation.models.card import RESEARCH_NOTICE
from federation.reports import lettering
from portal.accounts.models import User
from portal.cases.exports import paper
from portal.registry.evidence.blocks import Block, Facts, Plot, Plots, Section, Table, Text
from portal.registry.evidence.overall import each_finding
from portal.registry.evidence.report import sections_of
from portal.registry.evidence.sources import sources_of
from portal.registry.models import ModelVersion
from portal.registry.plots import plot
from portal.runs.options import changed_settings

_PLOTS_ACROSS = 4
_WIDEST_PLOT = 165
#: A wider table is printed in parts.
_MOST_COLUMNS = 8
_CELL = ParagraphStyle("cell", paper.BODY, fontSize=7.5, leading=10)
_COLUMN = ParagraphStyle("column", _CELL, textColor=paper.GREY)
_CAPTION = ParagraphStyle("caption", paper.STRONG, fontSize=8, spaceBefore=8, spaceAfter=2)
_SUBHEADING = ParagraphStyle("subheading", paper.HEADING, fontSize=9, textColor=paper.GREY)
_SECTION = ParagraphStyle("section", paper.HEADING, fontSize=12, leading=16, spaceBefore=16)
_TONES = {
    "": ParagraphStyle("statement", paper.NOTE, spaceBefore=4),
    "note": paper.SMALL,
    "empty": ParagraphStyle("empty", paper.NOTE, textColor=paper.GREY, spaceBefore=4),
    "warning": ParagraphStyle("warning", paper.NOTICE, spaceBefore=4),
}


def model_card(version: ModelVersion, user: User) -> bytes:
    sources = sources_of(version, user)
    story = _header(version, [each.hospital.name for each in sources[0].hospitals()])
    if version.card.findings:
        story += _flowables(each_finding(version.card))
    for source in sources:
        for section in sections_of(source):
            # Every hospital's plots of every finding would take minutes to draw.
            blocks = [each for each in section.blocks if not (source.finding and isinstance(each, Section))]
            title = ": ".join(filter(None, (source.finding, section.title)))
            story += _flowables(Section(title, blocks), large=not source.finding)
    footer = f"Model {version}{' (synthetic)' * version.is_synthetic}"
    return paper.document(story, title=f"Conferra model card {version}", footer=footer)


def _header(version: ModelVersion, hospitals: list[str]) -> list[Flowable]:
    card = version.card
    facts = {
        "Model version": version.id,
        "Method": f"{card.plan.strategy} on {card.plan.architecture}",
        "Settings": changed_settings(card.plan) or "The defaults",
        "Created": f"{timezone.localtime(version.created):%Y-%m-%d}",
        "Serves": str(version.hospital or "Every hospital"),
    }
    rows = [[paper.text(name, paper.STRONG), paper.text(value)] for name, value in facts.items()]
    about = [card.trained_on, card.assumed_prevalence, card.operating_point, card.plan.privacy]
    # The task's labels, variables and groups are printed further on.
    written = card.plan.task.model_dump_json(), *hospitals, *facts.values(), *about
    needs_codes = any(map(lettering.needs_codes, written))
    return [
        paper.text(f"Model card: {card.plan.task.title}", paper.TITLE),
        *(paper.text(notice, paper.NOTICE) for notice in (RESEARCH_NOTICE, *card.caveats)),
        Spacer(0, 8),
        paper.table(rows, [90, paper.WIDTH - 90]),
        *([paper.text(lettering.CODES_EXPLAINED, paper.SMALL)] if needs_codes else []),
        *paper.section("About this model", about),
    ]


def _flowables(block: Block, *, large: bool = False, inner: bool = False) -> Iterator[Flowable]:
    match block:
        case Section():
            yield paper.heading(block.title, _SUBHEADING if inner else _SECTION)
            for each in block.blocks:
                yield from _flowables(each, large=large and not inner, inner=True)
        case Text():
            yield paper.text(block.words, _TONES[block.tone])
        case Facts(facts=facts) if facts:
            rows = [[paper.text(name, _COLUMN) for name in facts], [*map(paper.text, facts.values())]]
            yield paper.table(rows, [paper.WIDTH / max(len(facts), 3)] * len(facts))
        case Table():
            yield paper.heading(block.caption, _CAPTION)
            for start in range(1, len(block.header), _MOST_COLUMNS):
                yield _table(block, slice(start, start + _MOST_COLUMNS))
        case Plots(plots=plots):
            across = 2 if large else _PLOTS_ACROSS
            for start in range(0, len(plots), across):
                cells = [
                    _plot(each, min(paper.WIDTH / across - 6, _WIDEST_PLOT))
                    for each in plots[start : start + across]
                ]
                yield paper.table([cells], [paper.WIDTH / across] * len(cells), split=False)


def _table(block: Table, columns: slice) -> Flowable:
    header = [block.header[0], *block.header[columns]]
    rows = [[row[0], *(row[columns] or row[-1:])] for row in block.rows]
    full = [row for row in rows if len(row) == len(header)]
    # In proportion to the text, but a long name wraps rather than squeeze the numbers.
    texts = [[row[at] for row in (full if at else rows)] for at in range(len(header))]
    lengths = [
        min(max(8, len(name) // 2, *(len(line) for cell in column for line in cell.split("\n"))), 22) + 3
        for name, column in zip(header, texts, strict=True)
    ]
    cells = [[paper.text(name, _COLUMN) for name in header]]
    cells += [[*(paper.text(cell, _CELL) for cell in row), *[""] * (len(header) - len(row))] for row in rows]
    table = paper.table(cells, [paper.WIDTH * length / sum(lengths) for length in lengths], split=False)
    table.repeatRows = 1
    table.setStyle([("LINEBELOW", (0, 0), (-1, -1), 0.5, paper.PALE), ("TOPPADDING", (0, 0), (-1, -1), 2)])
    table.setStyle(
        [("SPAN", (len(row) - 1, at), (-1, at)) for at, row in enumerate(rows, 1) if row not in full]
    )
    return table


def _plot(each: Plot, width: float) -> list[Flowable]:
    png = plot(each.kind, each.curves, "png")
    across, down = ImageReader(BytesIO(png)).getSize()
    return [Spacer(0, 8), paper.text(each.title, _CAPTION), Image(BytesIO(png), width, width * down / across)]
