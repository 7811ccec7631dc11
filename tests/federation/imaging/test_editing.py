import numpy as np
import pytest

from federation.errors import ConferraError
from federation.imaging.display import render
from federation.imaging.editing import Box, black_out, crop
from federation.imaging.scan import EIGHT_BIT, Facts, Scan, Window
from tests.federation.imaging.samples import COLOUR, GREY, SIGNED

NAMED = Facts(has_burned_in_text=True)


def test_a_crop_looks_like_that_part_of_the_scan():
    scan = Scan(SIGNED, Window(40, 400), inverted=True, facts=NAMED)
    cropped = crop(scan, Box(x=30, y=2, width=10, height=5))
    assert np.array_equal(render(cropped), render(scan)[2:7, 30:])
    assert cropped.facts.has_burned_in_text


@pytest.mark.parametrize(
    "box", [Box(-1, 0, 5, 5), Box(36, 0, 5, 5), Box(0, 20, 5, 5), Box(0, 0, 0, 5), Box(0.5, 0, 5, 5)]
)
def test_a_bad_box(box):
    with pytest.raises(ConferraError, match="box"):
        crop(Scan(GREY), box)
    with pytest.raises(ConferraError, match="box"):
        black_out(Scan(GREY), [box])


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize(
    ("pixels", "window"),
    [(COLOUR, EIGHT_BIT), (GREY, Window(100, 2000)), (SIGNED, Window(0, 1)), (SIGNED / 3, Window(0, 9000))],
)
def test_blacking_out_changes_only_the_boxes(pixels, window, inverted):
    scan = Scan(pixels.copy(), window, inverted, NAMED)
    expected = render(scan)
    expected[1:5, 2:5] = expected[23, 39] = 0
    edited = black_out(scan, [Box(2, 1, 3, 4), Box(39, 23, 1, 1)])
    assert np.array_equal(render(edited), expected)
    assert np.ptp(edited.pixels[1:5, 2:5]) == 0
    assert not edited.facts.has_burned_in_text
    assert np.array_equal(scan.pixels, pixels)


def test_blacking_out_nothing_keeps_the_warning():
    assert black_out(Scan(GREY, facts=NAMED), []).facts.has_burned_in_text
