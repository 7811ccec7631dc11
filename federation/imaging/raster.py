"""PNG, JPEG, TIFF and BMP files to scans. Of their metadata only the orientation is used."""

import re
from io import BytesIO

import imagecodecs
import numpy as np
from PIL import Image, ImageOps, ImageSequence
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import TiffImageFile

from federation.imaging import limits
from federation.imaging.display import apply_window
from federation.imaging.samples import compact, finite_floats, grey_if_colourless
from federation.imaging.scan import ImageFile, Scan, Window

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
_SIGNATURE = re.compile(rb"\x89PNG|\xff\xd8\xff|II[*+]\0|MM\0[*+]|BM.{13}\0\0\0", re.DOTALL)
_PNG_BIT_DEPTH_OFFSET = 24
_TIFF_WHITE_IS_ZERO = 0
_TIFF_SEPARATE_PLANES = 2
_TIFF_THUMBNAIL_OR_MASK = 0b101


def is_raster(data: bytes) -> bool:
    return _SIGNATURE.match(data) is not None


def read_raster(data: bytes) -> ImageFile:
    try:
        with Image.open(BytesIO(data), formats=_FORMATS) as image:
            scans = []
            for page in _pages(image):
                image.seek(page)
                scans.append(_to_scan(image, data))
    except Image.DecompressionBombError:
        raise limits.frame_too_large() from None
    return ImageFile(tuple(scans))


def _pages(image: Image.Image) -> list[int]:
    """The pages to read, all checked against the limits before any is decoded."""
    if not isinstance(image, TiffImageFile):
        # Further frames in a phone's JPEG are previews and depth maps.
        limits.check_frame_size(*image.size)
        return [0]
    pages, pixels = [], 0
    for index, _ in enumerate(ImageSequence.Iterator(image)):
        pixels += image.width * image.height
        limits.check_frame_size(*image.size)
        limits.check_frame_size(image.tag_v2.get(Tag.TileWidth, 0), image.tag_v2.get(Tag.TileLength, 0))
        limits.check_totals(index + 1, pixels)
        if not image.tag_v2.get(Tag.NewSubfileType, 0) & _TIFF_THUMBNAIL_OR_MASK:
            pages.append(index)
    return pages or [0]


def _to_scan(image: Image.Image, data: bytes) -> Scan:
    tiff_tags = dict(image.tag_v2) if isinstance(image, TiffImageFile) else {}
    if image.mode in ("RGB", "RGBA") and (deep := _decode_16_bit_colour(image, data)):
        image = deep
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        values = np.array(image)
        pixels = finite_floats(values) if image.mode == "F" else compact(values)
        # Pillow undoes white-is-zero only up to 8 bits.
        inverted = tiff_tags.get(Tag.PhotometricInterpretation) == _TIFF_WHITE_IS_ZERO
        return Scan(pixels, _deep_window(pixels), inverted)
    if image.mode in ("1", "L"):
        return Scan(np.array(image.convert("L")))
    if image.mode != "RGB" and image.has_transparency_data:
        # What the sender could not see must not be revealed and stored.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return Scan(grey_if_colourless(np.array(image.convert("RGB"))))


def _decode_16_bit_colour(image: Image.Image, data: bytes) -> Image.Image | None:
    """Pillow keeps only the high byte, which leaves a 12-bit camera's picture almost black."""
    if isinstance(image, TiffImageFile) and 16 in image.tag_v2[Tag.BitsPerSample]:
        samples = _decode_16_bit_tiff(image, data)
    elif image.format == "PNG" and data[_PNG_BIT_DEPTH_OFFSET] == 16:
        samples = imagecodecs.png_decode(data)
    else:
        return None
    if image.mode == "RGBA":
        samples = (samples[..., :-1] * (samples[..., -1:] / np.float32(2**16 - 1))).astype(np.uint16)
    pixels = samples[..., 0] if samples.shape[-1] == 1 else grey_if_colourless(samples[..., :3])
    deep = Image.fromarray(pixels if pixels.ndim == 2 else apply_window(pixels, _deep_window(pixels)))
    deep.getexif()[Tag.Orientation] = image.getexif().get(Tag.Orientation, 1)
    return deep


def _decode_16_bit_tiff(image: TiffImageFile, data: bytes) -> np.ndarray:
    rows, columns, count = (
        image.tag_v2[tag] for tag in (Tag.ImageLength, Tag.ImageWidth, Tag.SamplesPerPixel)
    )
    is_planar = image.tag_v2.get(Tag.PlanarConfiguration) == _TIFF_SEPARATE_PLANES
    # libtiff reads the header afresh; `out` holds it to the size that passed the limits.
    out = np.zeros((count, rows, columns) if is_planar else (rows, columns, count), np.uint16)
    samples = imagecodecs.tiff_decode(data, index=image.tell(), out=out)
    return np.moveaxis(samples, 0, -1) if is_planar else samples


def _deep_window(pixels: np.ndarray) -> Window:
    """A raster of more than 8 bits does not say how many it uses, so its values have to."""
    low, high = pixels.min().item(), pixels.max().item()
    if pixels.dtype.kind != "f" and low >= 0 and high < 2**16:
        # An 8-bit picture that was widened, by 16 or 257 say, looks exactly as it did.
        step = int(np.gcd.reduce(np.flatnonzero(np.bincount(pixels.ravel())))) or 1
        if step <= 257 and high <= 255 * step:
            return Window.between(0, 255 * step)
        full_scale = 2 ** high.bit_length() - 1
        if high - low >= full_scale / 2:
            return Window.between(0, full_scale)
    return Window.between(low, high)
