import struct
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid

from federation.errors import UnreadableImageError
from federation.imaging import limits
from federation.imaging.display import render
from federation.imaging.reader import read_image
from tests.dicom_files import make_dicom
from tests.federation.imaging.samples import (
    COLOUR,
    GREY,
    LOSSLESS_ENCODERS,
    SIGNED,
    encoded_dicom,
    make_raster,
    only_scan,
)

FILES = {
    **{syntax.keyword: encoded_dicom(SIGNED, syntax, SOPInstanceUID="1.2.3") for syntax in LOSSLESS_ENCODERS},
    **{name: make_raster(COLOUR, name) for name in ("PNG", "JPEG", "TIFF", "BMP")},
    "PNG48": bytes(imagecodecs.png_encode(COLOUR.astype(np.uint16) * 257)),
    "TIFF48": bytes(imagecodecs.tiff_encode(COLOUR.astype(np.uint16) * 257)),
}
COMPRESSED = [syntax for syntax, encode in LOSSLESS_ENCODERS.items() if encode]


def assert_refused(data, cause):
    with pytest.raises(UnreadableImageError, match=cause):
        read_image(data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"%PDF-1.7\n", "PDF"),
        (b"PK\x03\x04....", "zip"),
        (b"GIF89a....", "GIF"),
        (b"\0\0\0\x18ftypheic", "HEIC"),
        (b"<html>", "web page"),
        (b"file,label\n", "not an image"),
        (b"BMI,age,label\n31.5,60,normal\n", "not an image"),
        (bytes(1000), "not an image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats(data, cause):
    assert_refused(data, cause)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"SOPClassUID": uid.SegmentationStorage}, "segmentation"),
        ({"Modality": "RTDOSE"}, "dose grid"),
        ({"SOPClassUID": uid.VLWholeSlideMicroscopyImageStorage}, "one field of view"),
        ({"SOPClassUID": uid.EncapsulatedPDFStorage}, "PDF"),
        ({"SOPClassUID": uid.RawDataStorage, "Rows": None, "PixelData": None}, "holds no image"),
        ({"PixelData": None}, "truncated"),
        ({"NumberOfFrames": 2}, "truncated"),
        ({"NumberOfFrames": 2, "syntax": uid.RLELossless, "streams": [b"ab"]}, "truncated"),
        ({"PhotometricInterpretation": "CMYK"}, "colour model"),
        ({"syntax": uid.MPEG4HP41, "streams": [b"ab"]}, "unsupported transfer syntax, MPEG-4"),
        ({"syntax": uid.UID("1.2.840.10008.1.2.4.55"), "streams": [b"ab"]}, "retired"),
        ({"Rows": 60000, "Columns": 60000}, "too large"),
        ({"NumberOfFrames": limits.MAX_FRAMES + 1}, "3,000 frames"),
        ({"Rows": 5000, "Columns": 5000, "NumberOfFrames": 100}, "over all its frames"),
    ],
)
def test_dicom_that_is_no_readable_scan(tags, cause):
    assert_refused(make_dicom(GREY, **tags), cause)


@pytest.mark.parametrize("name", FILES)
def test_an_interrupted_copy(name):
    assert_refused(FILES[name][: len(FILES[name]) * 2 // 3], "truncated")


@pytest.mark.parametrize("syntax", COMPRESSED, ids=lambda syntax: syntax.keyword)
def test_half_a_compressed_frame_in_a_whole_file(syntax):
    stream = LOSSLESS_ENCODERS[syntax](SIGNED)
    assert_refused(make_dicom(SIGNED, syntax=syntax, streams=[stream[: len(stream) // 2]]), "truncated")


@pytest.mark.parametrize("syntax", COMPRESSED, ids=lambda syntax: syntax.keyword)
def test_a_compressed_frame_larger_than_its_header(syntax):
    assert_refused(encoded_dicom(SIGNED, syntax, Rows=2, Columns=2), "damaged")


def test_a_deflated_dataset_is_inflated_only_as_far_as_its_header_accounts_for(monkeypatch):
    monkeypatch.setattr(limits, "MAX_HEADER_BYTES", 4096)
    pixels = np.zeros((2000, 2000), np.uint16)
    deflated = {"syntax": uid.DeflatedExplicitVRLittleEndian}
    assert only_scan(make_dicom(pixels, **deflated)).pixels.shape == pixels.shape
    understated = make_dicom(pixels, Rows=8, Columns=8, **deflated)
    tracemalloc.start()
    try:
        assert_refused(understated, "far more than its header")
        assert tracemalloc.get_traced_memory()[1] < pixels.nbytes / 10
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("side", [10_000, 100_000])
def test_a_huge_png_is_refused_from_its_header(side):
    png = FILES["PNG"]
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    assert_refused(png[:12] + header + zlib.crc32(header).to_bytes(4) + png[33:], "too large")


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_FRAMES", "MAX_TOTAL_PIXELS"])
def test_limits_apply_to_tiff_stacks(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    assert_refused(
        make_raster(GREY, "TIFF", save_all=True, append_images=[Image.fromarray(GREY)]), "too large"
    )


@pytest.mark.parametrize("name", FILES)
@given(
    edits=st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), max_size=4),
    cut=st.none() | st.integers(0, 2000),
)
def test_a_mutated_file_gives_scans_or_a_reason(name, edits, cut):
    data = bytearray(FILES[name])
    for position, value in edits:
        data[position] = value
    try:
        scans = read_image(bytes(data[:cut])).scans
    except UnreadableImageError as error:
        assert str(error).endswith(".")
    else:
        assert render(scans[0]).shape == scans[0].pixels.shape
