"""Small DICOM files for tests."""

from io import BytesIO

import numpy as np
from pydicom import Dataset, FileMetaDataset, dcmwrite, uid
from pydicom.encaps import encapsulate


def make_item(**tags):
    """A dataset from DICOM keywords, for use in a sequence."""
    item = Dataset()
    item.update(tags)
    return item


def make_dicom(pixels, *, syntax=uid.ExplicitVRLittleEndian, streams=None, **tags):
    """A file holding (H, W), (H, W, 3), (frames, H, W) or (frames, H, W, 3) integer pixels.

    Tags are DICOM keywords, and None removes one. For a compressed `syntax`, `streams` holds the
    encoded frames and `pixels` gives only their shape and type.
    """
    pixels = np.asarray(pixels)
    is_colour = pixels.ndim > 2 and pixels.shape[-1] == 3
    *frames, rows, columns = pixels.shape[:-1] if is_colour else pixels.shape
    bits = 8 * pixels.itemsize
    in_file_order = pixels.astype(
        pixels.dtype.newbyteorder(">" if syntax == uid.ExplicitVRBigEndian else "<")
    )
    defaults = {
        "SOPClassUID": uid.SecondaryCaptureImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "Modality": "OT",
        "Rows": rows,
        "Columns": columns,
        "NumberOfFrames": frames[0] if frames else None,
        "SamplesPerPixel": 3 if is_colour else 1,
        "PlanarConfiguration": 0 if is_colour else None,
        "PhotometricInterpretation": "RGB" if is_colour else "MONOCHROME2",
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": tags.get("BitsStored", bits) - 1,
        "PixelRepresentation": int(pixels.dtype.kind == "i"),
        "PixelData": encapsulate([bytes(stream) for stream in streams])
        if streams
        else in_file_order.tobytes(),
    }
    dataset = make_item(**{key: value for key, value in (defaults | tags).items() if value is not None})
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    file = BytesIO()
    dcmwrite(file, dataset, enforce_file_format=True)
    return file.getvalue()
