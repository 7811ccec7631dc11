"""One compressed DICOM frame to samples.

A decoder allocates whatever its stream asks for, so each stream's own header is first compared with
the DICOM header, which has passed the limits.
"""

import math
import os
import struct
from itertools import pairwise
from typing import NamedTuple

import imagecodecs
import numpy as np

from federation.errors import UnreadableImageError
from federation.imaging import limits, refusals

_THREADS = min(os.cpu_count() or 1, 8)

_JPEG_BASELINE, _JPEG_EXTENDED, _JPEG_PROGRESSIVE, _JPEG_LOSSLESS, _JPEG_LS = 0xC0, 0xC1, 0xC2, 0xC3, 0xF7
_JPEG_FRAME_MARKERS = (_JPEG_BASELINE, _JPEG_EXTENDED, _JPEG_PROGRESSIVE, _JPEG_LOSSLESS, _JPEG_LS)
# Huffman, quantisation and restart tables, application segments, JPEG-LS presets and comments.
_JPEG_TABLE_MARKERS = (0xC4, 0xDB, 0xDD, *range(0xE0, 0xF0), 0xF8, 0xFE)
END_OF_IMAGE = b"\xff\xd9"
JPEG_2000_START = b"\xff\x4f\xff\x51"


class Layout(NamedTuple):
    """A frame as the DICOM header describes it."""

    rows: int
    columns: int
    samples: int
    bits_allocated: int
    is_ybr: bool


class Frame(NamedTuple):
    samples: np.ndarray
    #: Still to be converted to RGB.
    is_ybr: bool
    #: Bits in a sample, where the stream is the authority on that and not BitsStored.
    precision: int | None = None


def decode_jpeg(stream: bytes, layout: Layout) -> Frame:
    """Lossy JPEG of 8 or 12 bits, lossless JPEG, or JPEG-LS."""
    start = _find_jpeg_frame_header(stream)
    process, precision, rows, columns, samples = struct.unpack_from(">xB2xBHHB", stream, start)
    _check_matches(layout, rows, columns, samples)
    # libjpeg would paint the missing part grey and report success.
    if stream.rfind(END_OF_IMAGE) < start:
        raise UnreadableImageError(refusals.TRUNCATED)
    if process == _JPEG_LS:
        return Frame(imagecodecs.jpegls_decode(stream), layout.is_ybr, precision)
    if samples == 1:
        return Frame(imagecodecs.jpeg8_decode(stream), is_ybr=False)
    # Without a JFIF marker libjpeg would guess YCbCr, even for a stream that DICOM says is RGB.
    if process == _JPEG_LOSSLESS or not (layout.is_ybr or b"JFIF\0" in stream[:start]):
        return Frame(imagecodecs.jpeg8_decode(stream, colorspace="RGB", outcolorspace="RGB"), layout.is_ybr)
    return Frame(imagecodecs.jpeg8_decode(stream, outcolorspace="RGB"), is_ybr=False)


def decode_jpeg_2000(stream: bytes, layout: Layout) -> Frame:
    """JPEG 2000 or its high-throughput form."""
    # DICOM forbids the JP2 wrapper, but some writers add it.
    stream = stream[stream.index(JPEG_2000_START) :]
    right, bottom, left, top, tile_width, tile_height, samples, depth = struct.unpack_from(
        ">8x6I8xHB", stream
    )
    _check_matches(layout, bottom - top, right - left, samples)
    if math.ceil(layout.columns / tile_width) * math.ceil(layout.rows / tile_height) > limits.MAX_TILES:
        raise UnreadableImageError(f"The image is too large: the limit is {limits.MAX_TILES:,} tiles.")
    decoded = imagecodecs.jpeg2k_decode(stream, numthreads=_THREADS)
    return Frame(decoded, layout.is_ybr, precision=(depth & 0x7F) + 1)


def decode_rle(stream: bytes, layout: Layout) -> Frame:
    """PS3.5 annex G: a PackBits segment for each byte of each sample, most significant first."""
    count, *offsets = struct.unpack_from("<16I", stream)
    sample_bytes = layout.bits_allocated // 8
    if count != layout.samples * sample_bytes:
        raise UnreadableImageError(refusals.MISMATCHED)
    size = layout.rows * layout.columns
    planes = np.empty((size, count), np.uint8)
    for index, (start, end) in enumerate(pairwise([*offsets[:count], len(stream)])):
        # The output is bounded, with room for one run of padding.
        plane = imagecodecs.packbits_decode(stream[start:end], out=size + 128)
        if len(plane) < size:
            raise UnreadableImageError(refusals.TRUNCATED)
        planes[:, index] = np.frombuffer(plane, np.uint8, size)
    samples = planes.view(f">u{sample_bytes}").astype(f"u{sample_bytes}")
    shape = (layout.rows, layout.columns) if layout.samples == 1 else (layout.rows, layout.columns, 3)
    return Frame(samples.reshape(shape), layout.is_ybr)


def _find_jpeg_frame_header(stream: bytes) -> int:
    offset = 2
    while stream[offset] == 0xFF:
        marker = stream[offset + 1]
        if marker in _JPEG_FRAME_MARKERS:
            return offset
        if marker == 0xFF:
            offset += 1
        elif marker in _JPEG_TABLE_MARKERS:
            offset += 2 + int.from_bytes(stream[offset + 2 : offset + 4])
        else:
            break
    raise UnreadableImageError(refusals.DAMAGED)


def _check_matches(layout: Layout, rows: int, columns: int, samples: int) -> None:
    if (rows, columns, samples) != (layout.rows, layout.columns, layout.samples):
        raise UnreadableImageError(refusals.MISMATCHED)
