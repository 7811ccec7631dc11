"""DICOM bytes to a dataset. Unlike `dcmread`, this never inflates more than the header accounts for."""

import zlib
from io import BytesIO

from pydicom import Dataset, FileMetaDataset
from pydicom.filereader import read_dataset
from pydicom.tag import BaseTag
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian, ImplicitVRLittleEndian

from federation.errors import UnreadableImageError
from federation.imaging import limits

_PREFIX_END = 132
_PIXEL_GROUP = 0x7FE0


def has_dicom_prefix(data: bytes) -> bool:
    return data[_PREFIX_END - 4 : _PREFIX_END] == b"DICM"


def starts_with_dicom_element(data: bytes) -> bool:
    """Old exports have no preamble: they open with an early element of group 0002 or 0008."""
    return data[:2] in (b"\x02\x00", b"\x08\x00") and data[3:4] == b"\x00"


def parse(data: bytes) -> Dataset:
    stream = BytesIO(data)
    stream.seek(_PREFIX_END if has_dicom_prefix(data) else 0)
    meta = FileMetaDataset(read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2))
    syntax = meta.TransferSyntaxUID = meta.get("TransferSyntaxUID") or ImplicitVRLittleEndian
    if syntax == DeflatedExplicitVRLittleEndian:
        stream = BytesIO(_inflate(stream.read()))
    # pydicom looks at the first element and corrects a wrong claim of implicit or explicit VR.
    dataset = read_dataset(
        stream, syntax == ImplicitVRLittleEndian, syntax != ExplicitVRBigEndian, stop_when=_is_zero_fill
    )
    dataset.file_meta = meta
    return dataset


def frame_count(dataset: Dataset) -> int:
    return max(int(dataset.get("NumberOfFrames") or 1), 1)


def check_stated_size(dataset: Dataset) -> None:
    frames = frame_count(dataset)
    limits.check_frame_size(dataset.Columns, dataset.Rows)
    limits.check_totals(frames, frames * dataset.Rows * dataset.Columns)


def _is_zero_fill(tag: BaseTag, vr: str | None, length: int) -> bool:
    """An interrupted copy can end in zeros, which would parse as millions of empty elements."""
    return tag == 0 and length == 0


def _is_past_header(tag: BaseTag, vr: str | None, length: int) -> bool:
    return tag.group >= _PIXEL_GROUP or _is_zero_fill(tag, vr, length)


def _inflate(deflated: bytes) -> bytes:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    body = inflater.decompress(deflated, limits.MAX_HEADER_BYTES)
    if len(body) < limits.MAX_HEADER_BYTES:
        return body
    header = read_dataset(BytesIO(body), False, True, stop_when=_is_past_header)
    pixel_bytes = 0
    if "Rows" in header:
        check_stated_size(header)
        samples = frame_count(header) * header.Rows * header.Columns * header.SamplesPerPixel
        pixel_bytes = samples * header.BitsAllocated // 8
        limits.check_file_size(pixel_bytes)
    # The extra byte is because zlib reads a limit of 0 as no limit.
    rest = inflater.decompress(inflater.unconsumed_tail, pixel_bytes + 1)
    if len(rest) > pixel_bytes:
        raise UnreadableImageError("The file is too large: it unpacks to far more than its header states.")
    return body + rest
