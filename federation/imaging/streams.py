"""Compressed pictures without what else their formats can carry. Nothing is decoded, so no pixel changes."""

import re

from federation.imaging.codecs import END_OF_IMAGE, JPEG_2000_START

_JPEG_START = b"\xff\xd8"
# Coded data of JPEG and of JPEG-LS never holds these pairs. Restart markers belong to the data.
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_JPEG_START_OF_SCAN = 0xDA
_JPEG_METADATA = (*range(0xE0, 0xF0), 0xFE)
_JFIF_WITHOUT_THUMBNAIL = b"JFIF\0\x01\x01\0\0\x01\0\x01\0\0"
# These tell a decoder how the colours were transformed.
_COLOUR_TRANSFORMS = {(0xEE, b"Adob"): 12, (0xE8, b"mrfx"): 5}

_J2K_COMMENT, _J2K_START_OF_TILE, _J2K_START_OF_DATA = b"\xff\x64", b"\xff\x90", b"\xff\x93"


def bare_jpeg(stream: bytes, exif: bytes = b"") -> bytes:
    """JPEG or JPEG-LS without comments, application data, thumbnails or a trailer; with `exif` if given."""
    parts = [_JPEG_START, _segment(0xE1, exif) if exif else b""]
    marker = _JPEG_MARKER.search(stream, 2)
    while marker and marker[0] != END_OF_IMAGE:
        start, code = marker.start(), marker[0][1]
        end = start + 2 + int.from_bytes(stream[start + 2 : start + 4])
        marker = _JPEG_MARKER.search(stream, end)
        if code == _JPEG_START_OF_SCAN:
            parts.append(stream[start : marker.start() if marker else None])
        elif code not in _JPEG_METADATA:
            parts.append(stream[start:end])
        elif code == 0xE0 and stream.startswith(b"JFIF\0", start + 4):
            parts.insert(1, _segment(code, _JFIF_WITHOUT_THUMBNAIL))
        elif length := _COLOUR_TRANSFORMS.get((code, stream[start + 4 : start + 8])):
            parts.append(_segment(code, stream[start + 4 : end][:length]))
    return b"".join([*parts, END_OF_IMAGE])


def _segment(code: int, content: bytes) -> bytes:
    return bytes([0xFF, code]) + (len(content) + 2).to_bytes(2) + content


def bare_jpeg_2000(stream: bytes) -> bytes:
    """Without a JP2 wrapper or a trailer. Comments are blanked in place, as other segments state lengths."""
    bare = bytearray(stream[stream.index(JPEG_2000_START) :])
    start, tile_end = 2, 0
    while (marker := bare[start : start + 2]).startswith(b"\xff") and marker != END_OF_IMAGE:
        end = start + 2 + int.from_bytes(bare[start + 2 : start + 4])
        if marker == _J2K_START_OF_TILE:
            length = int.from_bytes(bare[start + 6 : start + 10])
            tile_end = start + length if length else 0
        elif marker == _J2K_COMMENT:
            bare[start + 6 : end] = b" " * len(bare[start + 6 : end])
        elif marker == _J2K_START_OF_DATA:
            # The last tile need not state its length.
            end = tile_end if tile_end > start else bare.find(END_OF_IMAGE, start)
        start = end if end > start else len(bare)
    return bytes(bare[:start]) + END_OF_IMAGE
