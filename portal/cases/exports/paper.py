"""The page, typefaces and text of every PDF."""

import threading
from collections.abc import Sequence
from io import BytesIO
from xml.sax.saxutils import escape

from reportlab.lib.colors import HexColor
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, Paragraph, SimpleDocTemplate, Table

from federation.models.card import RESEARCH_NOTICE
from federation.reports import lettering

registerFont(TTFont("DejaVu", str(lettering.REGULAR)))
registerFont(TTFont("DejaVu-Bold", str(lettering.BOLD)))
# A registered font has one read position, which every document moves as it embeds its glyphs.
_FONTS_IN_USE = threading.Lock()

_MARGIN = 48
WIDTH = A4[0] - 2 * _MARGIN
#: What reportlab adds inside each margin.
_FRAME_PADDING = 6

INK, GREY, PALE = map(HexColor, ("#16202a", "#4d5966", "#e3e8ee"))
BODY = ParagraphStyle("body", fontName="DejaVu", fontSize=9, leading=12.5, textColor=INK)
NOTE = ParagraphStyle("note", BODY, spaceAfter=3)
SMALL = ParagraphStyle("small", BODY, fontSize=7.5, leading=10, textColor=GREY, spaceBefore=2)
STRONG = ParagraphStyle("strong", BODY, fontName="DejaVu-Bold")
HEADING = ParagraphStyle("heading", STRONG, fontSize=10, spaceBefore=12, spaceAfter=4)
TITLE = ParagraphStyle("title", STRONG, fontSize=16, leading=20, spaceAfter=6)
NOTICE = ParagraphStyle("notice", STRONG, fontSize=8.5, textColor=HexColor("#8a3b00"))


def document(story: list[Flowable], title: str, footer: str) -> bytes:
    file = BytesIO()
    template = SimpleDocTemplate(
        file,
        pagesize=A4,
        leftMargin=_MARGIN - _FRAME_PADDING,
        rightMargin=_MARGIN - _FRAME_PADDING,
        topMargin=_MARGIN - _FRAME_PADDING,
        bottomMargin=_MARGIN,
        title=title,
        author="Conferra",
        subject=RESEARCH_NOTICE,
        creator="Conferra",
        lang="en",
    )

    def draw_footer(canvas: Canvas, _: SimpleDocTemplate) -> None:
        canvas.setFont("DejaVu", 7)
        canvas.setFillColor(GREY)
        canvas.drawString(_MARGIN, 36, RESEARCH_NOTICE)
        canvas.drawString(_MARGIN, 26, footer)
        canvas.drawRightString(_MARGIN + WIDTH, 26, f"Page {canvas.getPageNumber()}")

    with _FONTS_IN_USE:
        template.build(story, onFirstPage=draw_footer, onLaterPages=draw_footer)
    return file.getvalue()


def section(title: str, paragraphs: Sequence[str]) -> list[Flowable]:
    return [heading(title), *(text(each, NOTE) for each in paragraphs if each)] if paragraphs else []


def heading(title: str, style: ParagraphStyle = HEADING) -> Paragraph:
    paragraph = text(title, style)
    paragraph.keepWithNext = True
    return paragraph


def text(words: str, style: ParagraphStyle = BODY) -> Paragraph:
    """A Paragraph reads markup, which can even load files, so all text comes through here."""
    return Paragraph(escape(lettering.printable(words)).replace("\n", "<br/>"), style)


def table(rows: Sequence[Sequence[object]], widths: list[float], *, split: bool = True) -> Table:
    everywhere = ((0, 0), (-1, -1))
    style = [
        ("FONTNAME", *everywhere, "DejaVu"),
        ("VALIGN", *everywhere, "TOP"),
        ("LEFTPADDING", *everywhere, 0),
        ("TOPPADDING", *everywhere, 0),
        ("BOTTOMPADDING", *everywhere, 1),
    ]
    return Table(rows, widths, style=style, hAlign="LEFT", splitInRow=split)
