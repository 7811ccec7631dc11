"""A dataset's pixel data to frames of stored values: (H, W), or (H, W, 3) as RGB."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import convert_color_space, iter_pixels
from pydicom.pixels.utils import get_expected_length

from federation.errors import UnreadableImageError
from federation.imaging import codecs, refusals
from federation.imaging.dicom_parsing import frame_count

_DECODERS = {
    uid.RLELossless: codecs.decode_rle,
    uid.JPEGBaseline8Bit: codecs.decode_jpeg,
    uid.JPEGExtended12Bit: codecs.decode_jpeg,
    uid.JPEGLossless: codecs.decode_jpeg,
    uid.JPEGLosslessSV1: codecs.decode_jpeg,
    uid.JPEGLSLossless: codecs.decode_jpeg,
    uid.JPEGLSNearLossless: codecs.decode_jpeg,
    uid.JPEG2000Lossless: codecs.decode_jpeg_2000,
    uid.JPEG2000: codecs.decode_jpeg_2000,
    uid.HTJ2KLossless: codecs.decode_jpeg_2000,
    uid.HTJ2KLosslessRPCL: codecs.decode_jpeg_2000,
    uid.HTJ2K: codecs.decode_jpeg_2000,
}
READABLE_SYNTAXES = (*uid.UncompressedTransferSyntaxes, *_DECODERS)


def decode_frames(dataset: Dataset) -> Iterator[np.ndarray]:
    is_compressed = dataset.file_meta.TransferSyntaxUID in _DECODERS
    return _compressed_frames(dataset) if is_compressed else _native_frames(dataset)


def _native_frames(dataset: Dataset) -> Iterator[np.ndarray]:
    if "PixelData" in dataset and len(dataset.PixelData) < get_expected_length(dataset):
        raise UnreadableImageError(refusals.TRUNCATED)
    for frame in iter_pixels(dataset, allow_excess_frames=False):
        yield frame.astype(frame.dtype.newbyteorder("="), copy=False)


def _compressed_frames(dataset: Dataset) -> Iterator[np.ndarray]:
    decode = _DECODERS[dataset.file_meta.TransferSyntaxUID]
    layout = codecs.Layout(
        rows=dataset.Rows,
        columns=dataset.Columns,
        samples=dataset.SamplesPerPixel,
        bits_allocated=dataset.BitsAllocated,
        is_ybr=dataset.PhotometricInterpretation in ("YBR_FULL", "YBR_FULL_422"),
    )
    count = frame_count(dataset)
    streams = list(islice(generate_frames(dataset.PixelData, number_of_frames=count), count))
    if len(streams) < count:
        raise UnreadableImageError(refusals.TRUNCATED)
    for stream in streams:
        frame = decode(stream, layout)
        if frame.is_ybr:
            yield convert_color_space(frame.samples, "YBR_FULL", "RGB")
        else:
            yield _as_stored(frame, dataset)


def _as_stored(frame: codecs.Frame, dataset: Dataset) -> np.ndarray:
    """Drop unused high bits and take the sign from the header: most codecs know only unsigned samples."""
    size = frame.samples.itemsize
    values = frame.samples.view(f"{'i' if dataset.PixelRepresentation else 'u'}{size}")
    unused = 8 * size - (frame.precision or dataset.BitsStored)
    if unused > 0:
        values <<= unused
        values >>= unused
    return values
