import logging
import traceback
import warnings

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.PngImagePlugin import PngInfo

from federation.errors import UnreadableImageError
from federation.imaging import storage
from federation.imaging.reader import read_image
from federation.imaging.scan import Edges, Facts, Scan, Window
from federation.imaging.storage import dump_scan, load_scan
from tests.dicom_files import make_dicom
from tests.federation.imaging.samples import COLOUR, GREY, SIGNED, make_raster, only_scan

NAME = "MARGARET"


@pytest.mark.parametrize("pixels", [GREY, COLOUR, SIGNED.T, SIGNED / np.float32(3)])
def test_round_trip(pixels):
    facts = Facts(modality="CT", edges=Edges("R", "L", "A", "P"), spacing_mm=(0.5, 0.7))
    scan = load_scan(dump_scan(Scan(pixels, Window(40, 400), True, facts)))
    assert scan.pixels.dtype == pixels.dtype
    assert np.array_equal(scan.pixels, pixels)
    assert (scan.window, scan.inverted, scan.facts) == (Window(40, 400), True, facts)


def test_another_format_version_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", 99)
        data = dump_scan(Scan(GREY))
    with pytest.raises(UnreadableImageError, match="format 99"):
        load_scan(data)


def test_a_damaged_stored_scan_is_refused():
    with pytest.raises(UnreadableImageError, match="damaged"):
        load_scan(dump_scan(Scan(GREY))[:-9])


def test_identifying_tags_change_nothing_that_is_stored():
    free_text = (
        "PatientName",
        "InstitutionName",
        "Modality",
        "BodyPartExamined",
        "ViewPosition",
        "Laterality",
    )
    tags = dict.fromkeys(free_text, NAME) | {"PatientOrientation": [NAME, NAME], "PatientID": "MRN-7741"}
    tags |= {"PatientBirthDate": "19470312", "StudyDate": "20240102", "SeriesInstanceUID": "1.2.3.4"}
    image = read_image(make_dicom(GREY, **tags))
    assert dump_scan(image.scans[0]) == dump_scan(Scan(GREY, facts=Facts(is_dicom=True)))
    assert (image.patient_id, image.series_uid) == ("MRN-7741", "1.2.3.4")
    assert "MRN-7741" not in repr(image)


@pytest.mark.parametrize("file_format", ["PNG", "JPEG", "TIFF"])
def test_exif_and_text_change_nothing_that_is_stored(file_format):
    exif, text = Image.Exif(), PngInfo()
    exif[Tag.ImageDescription] = NAME
    text.add_text("Patient", NAME)
    named = make_raster(GREY, file_format, exif=exif, pnginfo=text, comment=NAME)
    assert NAME.encode() in named
    assert dump_scan(only_scan(named)) == dump_scan(only_scan(make_raster(GREY, file_format)))


def test_no_warning_log_or_traceback_quotes_a_tag(caplog):
    caplog.set_level(logging.DEBUG)
    data = make_dicom(GREY, SeriesInstanceUID="1.22.333", NumberOfFrames="00000001")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        read_image(data.replace(b"1.22.333", NAME.encode()))
        with pytest.raises(UnreadableImageError) as refusal:
            read_image(data.replace(b"00000001", NAME.encode()))
    assert not caught
    assert NAME not in caplog.text + "".join(traceback.format_exception(refusal.value))
