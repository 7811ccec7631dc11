"""Real files from many writers, each listed with its outcome in an index."""

import csv
import re

import numpy as np
import pytest

from federation.errors import UnreadableImageError
from federation.imaging.display import render
from federation.imaging.reader import read_image
from federation.imaging.storage import dump_scan, load_scan

CAUSES = ("retired", "whole-slide", "report", "plan", "contours", "index", "waveform", "dose", "incomplete")


@pytest.fixture(scope="module")
def folder(shared_data):
    return shared_data / "formats"


@pytest.fixture(scope="module")
def index(folder):
    return list(csv.DictReader((folder / "INDEX.tsv").read_text("utf-8").splitlines(), delimiter="\t"))


@pytest.fixture(scope="module")
def scans(folder, index):
    readable = [row["file"] for row in index if row["expected"].startswith("reads")]
    return {name: read_image((folder / name).read_bytes()).scans for name in readable}


def test_readable_files_have_their_frames_and_look_the_same_once_stored(index, scans):
    assert scans
    for row in (row for row in index if row["file"] in scans):
        if frames := re.search(r"NumberOfFrames=(\d+)", row["special"]):
            assert len(scans[row["file"]]) == int(frames[1]), row["file"]
        first = scans[row["file"]][0]
        assert np.ptp(render(first)) > 0, row["file"]
        assert np.array_equal(render(load_scan(dump_scan(first))), render(first)), row["file"]


def test_refusals_name_the_cause(folder, index):
    refused = [row for row in index if row["expected"].startswith("refused")]
    assert refused
    for row in refused:
        (cause,) = (cause for cause in CAUSES if cause in row["expected"])
        with pytest.raises(UnreadableImageError, match=cause):
            read_image((folder / row["file"]).read_bytes())


def test_twins_agree(index, scans):
    twins = [row for row in index if row["twin"] and row["file"] in scans]
    assert twins
    for row in twins:
        stated = re.search(r"max diff (\d+), mean ([\d.]+)", row["twin"])
        # The index rounds its figures, and lossy decoders differ a little among themselves.
        worst, mean = (int(stated[1]) + 0.5, float(stated[2]) * 1.02 + 0.01) if stated else (0, 0)
        for ours, theirs in zip(scans[row["file"]], scans[row["twin"].split()[0]], strict=True):
            one, other = (scan.pixels if scan.facts.is_dicom else render(scan) for scan in (ours, theirs))
            difference = np.abs(np.atleast_3d(one).astype(float) - np.atleast_3d(other))
            assert difference.max() <= worst, row["file"]
            assert difference.mean() <= mean, row["file"]


def test_relabelling_as_monochrome1_gives_the_negative(scans):
    negative = render(scans["xray/cr_chest_mono1_relabelled.dcm"][0])
    assert np.array_equal(negative, 255 - render(scans["xray/cr_chest_mono2_jpeg_baseline.dcm"][0]))


def test_a_series_sorts_by_position(scans):
    series = {name: frames[0] for name, frames in scans.items() if name.startswith("ct_series")}
    assert series
    for name, scan in series.items():
        assert scan.facts.position_mm == float(re.search(r"z(-[\d.]+)\.dcm", name)[1])
