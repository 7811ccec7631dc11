"""PNG files that say that they were drawn."""

import io

import numpy as np
from PIL import Image, PngImagePlugin

_KEY, _TEXT = "Source", "Synthetic image drawn by Conferra"
SIGNATURE = b"\x89PNG\r\n\x1a\n"
#: The type and content of a PNG chunk.
MARK = f"tEXt{_KEY}\0{_TEXT}".encode()
MARK_WITHIN = 256


def synthetic_png(pixels: np.ndarray) -> bytes:
    info = PngImagePlugin.PngInfo()
    info.add_text(_KEY, _TEXT)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", pnginfo=info, compress_level=1)
    return file.getvalue()


def is_synthetic(data: bytes) -> bool:
    """Whether a file carries our mark."""
    return data.startswith(SIGNATURE) and MARK in data[:MARK_WITHIN]
