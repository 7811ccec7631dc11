"""What a picture's size and pixels show without a network.

Each function takes NumPy arrays or tensors alike, so that an exported graph holds the very same rules.
"""

from typing import Any

from federation.data.tasks import Task

#: A NumPy array or number, or a tensor.
Array = Any

LEAST_SIDE = 24
#: An early tumour is about a centimetre, or 12 to 16 pixels, across.
LEAST_CROP_SIDE = 8
#: Mean gap between a pixel's highest and lowest channel, from which a picture counts as stained or coloured.
COLOUR_FROM = 3.0
_LEAST_DEVIATION = 2

TOO_SMALL = "At {width} x {height} pixels the image is too small to judge."
BLANK = "The image is blank."


def is_too_small(shorter_side: Array, task: Task) -> Array:
    return shorter_side < (LEAST_CROP_SIDE if task.wants_crop else LEAST_SIDE)


def is_blank(picture: Array) -> Array:
    """Of H x W or H x W x 3. A tensor must hold floats."""
    return ((picture - picture.mean((0, 1))) ** 2).mean((0, 1)).max() < _LEAST_DEVIATION**2


def colourfulness(picture: Array) -> Array:
    if picture.ndim == 2:
        return 0.0
    red, green, blue = (picture[::4, ::4, channel] * 1.0 for channel in range(3))
    # Of three numbers, the gaps between each two add up to twice the range.
    return (abs(red - green) + abs(green - blue) + abs(blue - red)).mean() / 2
