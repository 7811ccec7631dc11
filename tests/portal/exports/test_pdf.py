import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from federation.models.card import RESEARCH_NOTICE
from federation.models.opinion import Status
from federation.reports.lettering import CODES_EXPLAINED
from portal.cases.exports.pdf import pdf_report

pytestmark = pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext (poppler-utils) is absent")


def extracted(report, option):
    command = ["pdftotext", option, "-", "-"]
    return subprocess.run(command, input=pdf_report(report), capture_output=True, check=True).stdout.decode()


def pages(report):
    return [" ".join(page.split()) for page in extracted(report, "-layout").split("\f")[:-1]]


def test_one_page_holds_the_whole_case(report):
    [page] = pages(report)
    for words in [
        "Pneumonia on chest X-ray",
        "Reference WARD-4/118",
        "Case 7f3a9c",
        "2025-03-04 09:30 UTC",
        "Model version c0ffee123456",
        "Second opinion Suggests pneumonia.",
        "pneumonia 92% normal 8%",
        "Brighter areas count more towards pneumonia.",
        "No better than chance",
        "Trained on 5,216 images",
        "The clinician disagrees. More like atelectasis.",
    ]:
        assert words in page
    assert "synthetic" not in page.lower()
    assert CODES_EXPLAINED not in page


def test_every_page_says_research_and_synthetic(report):
    both = pages(replace(report, synthetic=True, overlays=report.overlays * 5, notes=report.notes * 15))
    assert len(both) == 2
    assert all(RESEARCH_NOTICE in page and "synthetic" in page for page in both)


def test_certainty_is_never_printed(report):
    [page] = pages(replace(report, probabilities={"normal": 0.0, "pneumonia": 1.0}))
    assert "pneumonia >99% normal <1%" in page


def test_a_declined_case_says_why_and_has_no_probabilities(report):
    declined = {"status": Status.DECLINED, "label": None, "probabilities": None, "overlays": []}
    [page] = pages(replace(report, headline="This is a scout.", **declined))
    assert "Declined: no verdict This is a scout." in page
    assert "%" not in page


def test_a_series_has_a_ranking_and_no_verdict(series_report):
    [page] = pages(series_report)
    assert "no verdict on the whole case" in page
    assert "Slice 1 98% Slice 2 96%" in page
    assert "40 ranked; 3 skipped and not assessed. The 10 most suspicious are listed." in page
    assert "pneumonia" not in page


@pytest.mark.parametrize("field", ["reference", "clinician_note", "task_title", "headline"])
def test_markup_stays_text(report, field):
    typed = '<b>a &amp; <img src="x.png"/>'
    assert typed in pages(replace(report, **{field: typed}))[0]


def test_other_scripts_are_printed_or_given_by_number(report):
    [page] = pages(replace(report, reference="Палата Łódź 山"))
    assert "Палата Łódź [U+5C71]" in page
    assert CODES_EXPLAINED in page


def test_long_text_wraps_and_none_is_lost(report):
    long = replace(report, reference="Ж" * 300, clinician_note="Щ" * 500 + "\nline" * 150 + " word" * 1000)
    words = extracted(long, "-bbox")
    assert (words.count("Ж"), words.count("Щ")) == (300, 500)
    assert (words.count(">line<"), words.count(">word<")) == (150, 1000)
    assert max(map(float, re.findall(r'xMax="([\d.]+)"', words))) < 550


@pytest.mark.parametrize("shape", [(1, 1), (3000, 2), (2, 3000, 3)])
def test_any_shape_of_picture_fits(report, shape):
    assert len(pages(replace(report, picture=np.zeros(shape, dtype=np.uint8)))) == 1


def test_findings_boxes_and_variables_are_printed(full_report):
    text = " ".join(pages(full_report))
    for words in [
        "effusion: suggested 95% pneumonia: suggested 92% mass: no verdict 40%",
        "Box 1: <b>mass, score 0.83, 4 by 5 pixels at x 2, y 3.",
        "Age: 63 years (multiplies the odds of effusion by 2.0). Sex: not given.",
        "The clinician sees effusion.",
    ]:
        assert words in text
