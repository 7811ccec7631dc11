"""A PNG, JPEG, TIFF or BMP file as one that holds only its pixels, orientation and synthetic mark."""

import zlib
from collections.abc import Iterator, Sequence
from io import BytesIO

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import AppendingTiffWriter

from federation.data.synthetic.png import MARK, SIGNATURE, is_synthetic
from federation.imaging.display import to_png
from federation.imaging.scan import EIGHT_BIT, Scan
from federation.imaging.streams import bare_jpeg

_PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
# Pillow also finds an orientation in XMP, and in EXIF that is written as text.
_ORIENTATION_CHUNKS = (b"eXIf", b"iTXt", b"zTXt", b"tEXt")
_EXIF_PREFIX = b"Exif\0\0"


def raster_copy(data: bytes, scans: Sequence[Scan]) -> tuple[bytes, str]:
    """The copy and its suffix. PNG and JPEG keep their compressed data; others are written anew."""
    if data.startswith(SIGNATURE):
        return _bare_png(data), ".png"
    if data.startswith(b"\xff\xd8"):
        return bare_jpeg(data, _orientation_exif(data)), ".jpg"
    pixels = _storable(scans[0])
    if len(scans) == 1 and pixels.dtype.kind == "u" and not scans[0].inverted:
        return to_png(pixels), ".png"
    return _tiff(scans), ".tif"


def _orientation_exif(data: bytes) -> bytes:
    """EXIF that holds nothing else. Empty for a picture that is stored upright."""
    with Image.open(BytesIO(data)) as image:
        orientation = image.getexif().get(Tag.Orientation, 1)
    if orientation not in range(2, 9):
        return b""
    exif = Image.Exif()
    exif[Tag.Orientation] = int(orientation)
    return exif.tobytes()


def _bare_png(data: bytes) -> bytes:
    kept, may_be_turned = [], False
    for kind, chunk in _chunks(data):
        if kind in _PICTURE_CHUNKS:
            kept.append(chunk)
        may_be_turned |= kind in _ORIENTATION_CHUNKS and chunk[4:-4] != MARK
    # Pillow decodes a whole PNG file to look for EXIF, so it is asked only if there may be some.
    if may_be_turned and (exif := _orientation_exif(data)):
        kept.insert(1, _chunk(b"eXIf" + exif.removeprefix(_EXIF_PREFIX)))
    if is_synthetic(data):
        kept.insert(1, _chunk(MARK))
    return b"".join([SIGNATURE, *kept, _chunk(b"IEND")])


def _chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    start = len(SIGNATURE)
    while (kind := data[start + 4 : start + 8]).isalpha() and kind != b"IEND":
        end = start + 12 + int.from_bytes(data[start : start + 4])
        yield kind, data[start:end]
        start = end


def _chunk(kind_and_content: bytes) -> bytes:
    return (
        (len(kind_and_content) - 4).to_bytes(4) + kind_and_content + zlib.crc32(kind_and_content).to_bytes(4)
    )


def _storable(scan: Scan) -> np.ndarray:
    """A deep raster with small values has to stay deep, or it would be read with another window."""
    pixels = scan.pixels
    if pixels.dtype == np.uint8 and scan.window == EIGHT_BIT and not scan.inverted:
        return pixels
    if pixels.dtype.kind == "f":
        return pixels
    return pixels.astype(np.uint16 if pixels.min() >= 0 and pixels.max() < 2**16 else np.int32)


def _tiff(scans: Sequence[Scan]) -> bytes:
    file = BytesIO()
    with AppendingTiffWriter(file, new=True) as pages:
        for scan in scans:
            white_is_zero = {Tag.PhotometricInterpretation: 0} if scan.inverted else {}
            Image.fromarray(_storable(scan)).save(pages, "TIFF", tiffinfo=white_is_zero)
            pages.newFrame()
    return file.getvalue()
