"""Small pictures, and the same pictures in every encoding that is read."""

import struct
from io import BytesIO

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import uid

from federation.imaging.reader import read_image
from tests.dicom_files import make_dicom

_random = np.random.default_rng(0)
GREY = _random.integers(0, 256, (24, 40), np.uint8)
COLOUR = _random.integers(0, 256, (24, 40, 3), np.uint8)
SIGNED = _random.integers(-2000, 2000, (24, 40), np.int16)


def only_scan(data):
    (scan,) = read_image(data).scans
    return scan


def make_raster(pixels, file_format, **options):
    file = BytesIO()
    Image.fromarray(pixels).save(file, file_format, **options)
    return file.getvalue()


def unsigned(pixels):
    return pixels.view(f"u{pixels.itemsize}")


def encode_rle(pixels):
    big_endian = pixels.astype(pixels.dtype.newbyteorder(">"))
    planes = big_endian.view(np.uint8).reshape(pixels.shape[0] * pixels.shape[1], -1).T
    segments = [bytes(imagecodecs.packbits_encode(plane.tobytes())) for plane in planes]
    offsets = np.cumsum([64, *map(len, segments[:-1])])
    return struct.pack(f"<{1 + len(segments)}I", len(segments), *offsets).ljust(64, b"\0") + b"".join(
        segments
    )


LOSSLESS_ENCODERS = {
    uid.ImplicitVRLittleEndian: None,
    uid.ExplicitVRLittleEndian: None,
    uid.ExplicitVRBigEndian: None,
    uid.DeflatedExplicitVRLittleEndian: None,
    uid.RLELossless: encode_rle,
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(
        unsigned(pixels), lossless=True, bitspersample=8 * pixels.itemsize
    ),
    uid.JPEGLSLossless: lambda pixels: imagecodecs.jpegls_encode(unsigned(pixels), out=2**16),
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(
        pixels, reversible=True, codecformat="j2k"
    ),
    uid.HTJ2KLossless: lambda pixels: imagecodecs.htj2k_encode(pixels, reversible=True),
}


def encoded_dicom(pixels, syntax, **tags):
    encode = LOSSLESS_ENCODERS[syntax]
    return make_dicom(pixels, syntax=syntax, streams=encode and [encode(pixels)], **tags)
