from io import BytesIO

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import Base as Tag

from federation.imaging.display import render
from federation.imaging.reader import read_image
from tests.federation.imaging.samples import COLOUR, GREY, make_raster, only_scan

# Uses neither end of the range, so that any stretching would show.
DIM = GREY // 3 + 20


@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "BMP"])
@pytest.mark.parametrize("pixels", [DIM, COLOUR], ids=["grey", "colour"])
def test_eight_bit_images_are_shown_as_they_are(file_format, pixels):
    assert np.array_equal(render(only_scan(make_raster(pixels, file_format))), pixels)


@pytest.mark.parametrize("encode", [imagecodecs.png_encode, imagecodecs.tiff_encode])
@pytest.mark.parametrize("factor", [1, 16, 256, 257])
@pytest.mark.parametrize(
    ("stored", "shown"),
    [(DIM, DIM), (np.dstack([DIM] * 3), DIM), (COLOUR, COLOUR)],
    ids=["grey", "equal", "rgb"],
)
def test_sixteen_bit_images_look_like_their_eight_bit_twins(encode, factor, stored, shown):
    assert np.array_equal(render(only_scan(bytes(encode(stored.astype(np.uint16) * factor)))), shown)


def test_a_narrow_range_keeps_its_values_and_fills_the_screen():
    scan = only_scan(make_raster(np.array([[40000, 40100, 40255]], np.uint16), "PNG"))
    assert scan.pixels.tolist() == [[40000, 40100, 40255]]
    assert render(scan).tolist() == [[0, 100, 255]]


def test_floats_with_gaps():
    scan = only_scan(make_raster(np.array([[0, 0.2, 1, np.nan]], np.float32), "TIFF"))
    assert render(scan).tolist() == [[0, 51, 255, 0]]


@pytest.mark.parametrize("pixels", [GREY, GREY.astype(np.uint16) * 257], ids=["8", "16"])
def test_white_is_zero_is_inverted_once(pixels):
    data = bytes(imagecodecs.tiff_encode(pixels, photometric="miniswhite"))
    assert np.array_equal(render(only_scan(data)), 255 - GREY)


@pytest.mark.parametrize("file_format", ["PNG", "TIFF"])
@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "colour"])
def test_orientation_is_applied_once(file_format, pixels):
    exif = Image.Exif()
    exif[Tag.Orientation] = 6
    assert np.array_equal(only_scan(make_raster(np.rot90(pixels), file_format, exif=exif)).pixels, pixels)


@pytest.mark.parametrize(("dtype", "factor"), [(np.uint8, 1), (np.uint16, 257)])
def test_what_transparency_hides_is_dropped(dtype, factor):
    rgba = np.array([[[9, 80, 200, 255], [9, 80, 200, 0]]], dtype) * factor
    assert only_scan(bytes(imagecodecs.png_encode(rgba))).pixels.tolist() == [[[9, 80, 200], [0, 0, 0]]]


def test_each_tiff_page_is_a_scan():
    data = make_raster(GREY, "TIFF", save_all=True, append_images=[Image.fromarray(COLOUR[:5])])
    first, second = read_image(data).scans
    assert np.array_equal(first.pixels, GREY)
    assert np.array_equal(second.pixels, COLOUR[:5])


def test_sixteen_bit_colour_in_separate_planes_and_stored_sideways():
    planes = np.moveaxis(np.rot90(COLOUR), -1, 0).astype(np.uint16) * 257
    orientation = (Tag.Orientation.value, "H", 1, 6)
    tifffile.imwrite(
        file := BytesIO(), planes, photometric="rgb", planarconfig="separate", extratags=[orientation]
    )
    assert np.array_equal(only_scan(file.getvalue()).pixels, COLOUR)
