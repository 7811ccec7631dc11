from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from pydicom.pixels import apply_windowing

from federation.errors import ConferraError
from federation.imaging.display import render, to_png
from federation.imaging.scan import Scan, Window
from tests.dicom_files import make_item
from tests.federation.imaging.samples import COLOUR, GREY, SIGNED


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.float32])
@pytest.mark.parametrize(("centre", "width"), [(40, 400), (-600, 1500), (0, 1)])
def test_the_window_agrees_with_pydicom(dtype, centre, width):
    tags = {"PhotometricInterpretation": "MONOCHROME2", "BitsStored": 8, "PixelRepresentation": 0}
    expected = apply_windowing(SIGNED, make_item(WindowCenter=centre, WindowWidth=width, **tags))
    assert np.allclose(render(Scan(SIGNED.astype(dtype)), Window(centre, width)), expected, atol=0.5)


def test_inverting_leaves_the_scan_alone():
    scan = Scan(GREY.copy(), inverted=True)
    assert np.array_equal(render(scan), 255 - GREY)
    assert np.array_equal(scan.pixels, GREY)


@pytest.mark.parametrize(("centre", "width"), [(0, 0), (np.nan, 10), (0, np.inf)])
def test_an_impossible_window(centre, width):
    with pytest.raises(ConferraError, match="window"):
        Window(centre, width)


@pytest.mark.parametrize("pixels", [GREY.T, GREY[:1, :1], GREY[:, :3], COLOUR, np.dstack([COLOUR, GREY])])
def test_png_is_lossless(pixels):
    assert np.array_equal(Image.open(BytesIO(to_png(pixels))), pixels)
