import numpy as np
import pytest
from PIL import ImageColor
from skimage.color import rgb2lab

from explain.heatmaps import Heatmap
from explain.methods import Method
from explain.overlays import blend, layer, legend_colours


def stops(method):
    return np.array([ImageColor.getrgb(colour) for colour in legend_colours(method)], np.uint8)


def test_lightness_rises_evenly_along_the_legend():
    rises = np.diff(rgb2lab(stops(Method.GRADCAM))[:, 0])
    assert rises == pytest.approx(rises.mean(), rel=0.25)


def test_for_and_against_are_equally_light():
    lightness = rgb2lab(stops(Method.LIME))[:, 0]
    assert lightness == pytest.approx(lightness[::-1], abs=3)


@pytest.mark.parametrize("method", Method)
def test_the_layer_has_the_legends_colours_and_is_clear_at_zero(method):
    values = np.linspace(-1 if method.is_signed else 0, 1, len(stops(method)))
    [pixels] = layer(Heatmap.scaled(method, values[None]))
    assert pixels.dtype == np.uint8
    assert np.array_equal(pixels[:, :3], stops(method))
    assert pixels[values == 0, 3] == 0
    assert pixels[-1, 3] == 255


def test_against_is_striped_and_for_is_solid():
    values = np.ones((224, 224))
    values[:, :112] = -1
    alpha = layer(Heatmap.scaled(Method.LIME, values))[..., 3]
    assert (alpha[:, 112:] == 255).all()
    assert (alpha[:, :112] == 0).mean() > 0.25
    assert (alpha[:, :112] == 255).mean() > 0.25


@pytest.mark.parametrize("shape", [(40, 400), (400, 40), (50, 70, 3)])
def test_blending_stretches_the_map_over_the_whole_picture(shape):
    values = np.zeros((20, 20))
    values[:10, 10:] = 1
    picture = np.full(shape, 100, np.uint8)
    blended = blend(picture, Heatmap.scaled(Method.GRADCAM, values), opacity=0.5)
    height, width = shape[:2]
    assert blended.shape == (height, width, 3)
    assert blended[0, -1] == pytest.approx(50 + stops(Method.GRADCAM)[-1] / 2, abs=1)
    assert (blended[round(0.55 * height) :] == 100).all()
    assert (blended[:, : round(0.45 * width)] == 100).all()
    assert (picture == 100).all()


def test_a_stain_fades_as_the_opacity_rises():
    red = np.full((4, 4, 3), (200, 40, 40), np.uint8)
    empty = Heatmap.scaled(Method.GRADCAM, np.zeros((2, 2)))
    assert np.array_equal(blend(red, empty, opacity=0), red)
    assert np.ptp(blend(red, empty, opacity=1)) == 0


def test_an_opacity_out_of_range_is_refused():
    with pytest.raises(ValueError, match="between 0 and 1"):
        blend(np.zeros((4, 4), np.uint8), Heatmap.scaled(Method.GRADCAM, np.ones((2, 2))), opacity=60)
