import numpy as np

from federation.reports.dicom import structured_report
from federation.reports.panels import panels
from tests.dicom_files import make_dicom
from tests.portal.exports.test_dicom import IDENTITY, original, read, texts


def box_in(document):
    [box] = (item for item in document.ContentSequence if item.get("TextValue", "").startswith("Box 1"))
    return box


def test_the_structured_report_outlines_a_box_on_the_original(full_report, validator_errors):
    data = structured_report(full_report, original())
    assert validator_errors(data) == []
    assert texts(read(data), "Finding") == ["effusion", "pneumonia"]
    [outline] = box_in(read(data)).ContentSequence
    assert list(outline.GraphicData) == [2, 3, 6, 3, 6, 8, 2, 8, 2, 3]
    assert outline.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID == "1.2.3.4.5.6"


def test_a_box_is_only_in_words_where_it_has_no_one_image_to_lie_on(full_report):
    frames = make_dicom(np.zeros((2, 8, 8), np.uint8), SeriesInstanceUID="1.2.3.4.5", **IDENTITY)
    for given in (None, frames):
        assert "ContentSequence" not in box_in(read(structured_report(full_report, given)))


def test_boxes_get_a_panel_and_scale_with_it(full_report):
    plain, boxed, _ = panels(full_report, side=900)
    changed = (np.array(boxed.image) != np.array(plain.image.convert("RGB"))).any(axis=2)
    assert changed[70, 17] and changed[70, 62] and changed[82, 40]
    assert not changed[70:80, 20:60].any() and not changed[:, 80:].any()
