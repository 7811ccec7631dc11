from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from pydicom import dcmread, dcmwrite, uid

from federation.imaging.display import render
from federation.imaging.reader import read_image
from federation.imaging.scan import Window
from tests.dicom_files import make_dicom, make_item
from tests.federation.imaging.samples import COLOUR, GREY, LOSSLESS_ENCODERS, SIGNED, encoded_dicom, only_scan

CT = {"Modality": "CT", "RescaleSlope": 1, "RescaleIntercept": -1024}


def row(*values, dtype=np.int16):
    return np.array([values], dtype)


def table(first, bits, entries):
    data = np.array(entries, "<u2").tobytes()
    return [make_item(LUTDescriptor=[len(entries), first, bits], LUTData=data)]


@pytest.mark.parametrize("syntax", LOSSLESS_ENCODERS, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("pixels", [GREY, SIGNED, COLOUR], ids=["grey", "signed", "colour"])
def test_lossless_syntaxes_are_exact(syntax, pixels):
    decoded = only_scan(encoded_dicom(pixels, syntax)).pixels
    assert decoded.dtype == pixels.dtype
    assert np.array_equal(decoded, pixels)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless, uid.JPEGLosslessSV1])
def test_twelve_bit_values_take_their_sign_from_the_high_bit(syntax):
    assert np.array_equal(only_scan(encoded_dicom(SIGNED & 0xFFF, syntax, BitsStored=12)).pixels, SIGNED)


def test_twelve_bit_lossy_jpeg():
    pixels = GREY.astype(np.uint16) * 16
    stream = imagecodecs.jpeg8_encode(pixels, level=100, bitspersample=12)
    scan = only_scan(make_dicom(pixels, syntax=uid.JPEGExtended12Bit, streams=[stream], BitsStored=12))
    assert np.allclose(scan.pixels, pixels, atol=2)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless, uid.JPEGLosslessSV1])
def test_ybr_is_converted_once(syntax):
    red = np.full((8, 8, 3), (76, 85, 255), np.uint8)
    scan = only_scan(encoded_dicom(red, syntax, PhotometricInterpretation="YBR_FULL"))
    assert np.allclose(scan.pixels, (255, 0, 0), atol=1)


def test_a_file_without_preamble_or_file_meta():
    dataset = dcmread(BytesIO(make_dicom(SIGNED)))
    del dataset.file_meta
    dataset.preamble = None
    dcmwrite(file := BytesIO(), dataset)
    assert np.array_equal(only_scan(file.getvalue()).pixels, SIGNED)


def test_rescale_then_window_then_one_inversion():
    tags = {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"}
    tags |= {"RescaleSlope": 2, "RescaleIntercept": -100, "WindowCenter": [128, 9], "WindowWidth": [256, 9]}
    scan = only_scan(make_dicom(row(0, 50, 100, 500), **tags))
    assert scan.pixels.tolist() == [[-100, 0, 100, 900]]
    assert render(scan).tolist() == [[255, 255, 155, 0]]


def test_rescaling_does_not_wrap_round():
    assert only_scan(make_dicom(row(-32768, 32767), **CT)).pixels.tolist() == [[-33792, 31743]]


def test_a_modality_table_clamps_at_both_ends():
    data = make_dicom(row(-5, 0, 1, 2, 99), ModalityLUTSequence=table(0, 16, [10, 20, 4000]))
    assert only_scan(data).pixels.tolist() == [[10, 10, 20, 4000, 4000]]


def test_a_long_voi_table_of_eight_bit_entries_is_baked_in():
    data = make_dicom(row(0, 300, 1023), VOILUTSequence=table(0, 8, np.arange(1024) // 4))
    assert render(only_scan(data)).tolist() == [[0, 75, 255]]


def test_a_sigmoid_is_baked_in_but_never_into_hounsfield_units():
    tags = {"VOILUTFunction": "SIGMOID", "WindowCenter": 100, "WindowWidth": 40}
    # 255 / (1 + e) and 255 / (1 + 1 / e)
    assert render(only_scan(make_dicom(row(90, 110), **tags))).tolist() == [[69, 186]]
    assert only_scan(make_dicom(row(24, 1024), **tags, **CT)).pixels.tolist() == [[-1000, 0]]


@pytest.mark.parametrize("tags", [{}, {"WindowCenter": 0, "WindowWidth": 0}])
@pytest.mark.parametrize("written_as", [-2000, 63536])
def test_padding_stays_out_of_an_automatic_window(tags, written_as):
    dataset = dcmread(BytesIO(make_dicom(row(-2000, 100, 355), **tags)))
    dataset.add_new("PixelPaddingValue", "SS" if written_as < 0 else "US", written_as)
    dcmwrite(file := BytesIO(), dataset)
    assert only_scan(file.getvalue()).window == Window.between(100, 355)


def test_undeclared_ct_padding_stays_out_too():
    assert only_scan(make_dicom(row(-2000, 0, 2024), **CT)).window == Window.between(-1024, 1000)


def test_enhanced_frames_use_their_own_groups_then_the_shared_ones():
    shared = make_item(
        PixelValueTransformationSequence=[make_item(RescaleSlope=1, RescaleIntercept=-1000)],
        PlaneOrientationSequence=[make_item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
    )
    own = [
        make_item(
            PlanePositionSequence=[make_item(ImagePositionPatient=[0, 0, z])],
            FrameVOILUTSequence=[make_item(WindowCenter=z, WindowWidth=400)],
        )
        for z in (7, 5)
    ]
    groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": own}
    scans = read_image(make_dicom(np.stack([row(0, 1), row(2, 3)]), Modality="CT", **groups)).scans
    assert [scan.pixels.tolist() for scan in scans] == [[[-1000, -999]], [[-998, -997]]]
    assert [(scan.facts.position_mm, scan.window.centre) for scan in scans] == [(7, 7), (5, 5)]
    assert all(scan.facts.is_hounsfield for scan in scans)


def test_rgb_with_equal_channels_becomes_grey():
    assert np.array_equal(only_scan(make_dicom(np.dstack([GREY] * 3))).pixels, GREY)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, {"is_dicom": True, "edges": None, "plane": None, "spacing_mm": None, "is_hounsfield": False}),
        ({"BodyPartExamined": "c-spine"}, {"body_part": "CSPINE"}),
        ({"BodyPartExamined": "Chest Abdomen"}, {"body_part": "CHESTABDOMEN"}),
        ({"ViewPosition": "PA", "ImageLaterality": "L"}, {"view": "PA", "laterality": "L"}),
        ({"PatientOrientation": ["L", "FP"]}, {"edges": ("R", "L", "H", "F")}),
        ({"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}, {"edges": ("R", "L", "A", "P"), "plane": "axial"}),
        ({"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}, {"plane": "coronal"}),
        ({"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}, {"plane": "sagittal"}),
        ({"ImageOrientationPatient": [1, 0, 0, 0, 0.707, 0.707]}, {"plane": "oblique"}),
        ({"ImageOrientationPatient": [0] * 6}, {"plane": None, "edges": None}),
        (
            {**CT, "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]},
            {"is_scout": True, "is_hounsfield": False},
        ),
        ({**CT, "RescaleType": "MGML"}, {"is_hounsfield": False}),
        ({"BurnedInAnnotation": "YES"}, {"has_burned_in_text": True}),
        ({"ImagerPixelSpacing": [0.2, 0.1]}, {"spacing_mm": (0.2, 0.1), "spacing_at_detector": True}),
        (
            {"PixelSpacing": [1, 2], "ImagerPixelSpacing": [3, 4]},
            {"spacing_mm": (1, 2), "spacing_at_detector": False},
        ),
        ({"PixelSpacing": [0, 0]}, {"spacing_mm": None}),
    ],
)
@pytest.mark.filterwarnings("ignore:Invalid value for VR CS")
def test_facts(tags, expected):
    facts = only_scan(make_dicom(GREY, **tags)).facts
    assert {name: getattr(facts, name) for name in expected} == expected


def test_a_malformed_optional_tag_counts_as_absent():
    data = make_dicom(GREY, PixelSpacing=["0.125", "0.125"]).replace(b"0.125", b"0,125")
    assert only_scan(data).facts.spacing_mm is None
