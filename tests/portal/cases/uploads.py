"""Files to upload, for the REST tests and the browser tests."""

import io
import zipfile

import numpy as np
from PIL import Image

from federation.data.synthetic import draw, synthetic_png
from federation.data.tasks import built_in_task
from tests.dicom_files import make_dicom

SLIDE = np.array([242, 240, 242], dtype=np.float32)


def drawn(task="xray-pneumonia", label="pneumonia", seed=7):
    return synthetic_png(draw(task, label, seed).pixels)


def xray_dicom(label="pneumonia", seed=7, **tags):
    pixels = draw("xray-pneumonia", label, seed).pixels
    usual = {"Modality": "DX", "WindowCenter": 128, "WindowWidth": 256, "PixelSpacing": [0.5, 0.5]}
    study = {"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.3.4", "PatientName": "Roe^Jane"}
    return make_dicom(pixels, **usual | study | tags)


def hounsfield(label, seed):
    """A drawn slice in the units that the lung window turns back into the drawing."""
    return (draw("ct-lung", label, seed).pixels * (1499 / 255) - 1350).round().astype(np.int16)


def ct_slice(position, label="normal", pixels=None, **tags):
    usual = {
        "Modality": "CT",
        "RescaleIntercept": 0,
        "RescaleSlope": 1,
        "WindowCenter": -600,
        "WindowWidth": 1500,
        "PixelSpacing": [0.5, 0.5],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "ImagePositionPatient": [0, 0, position],
        "PatientID": "MRN-424242",
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": "1.2.3.987654321",
    }
    return make_dicom(hounsfield(label, position) if pixels is None else pixels, **usual | tags)


def pap_field():
    """Five drawn cells, one of each label, and a sixth that the edge cuts."""
    field = np.tile(SLIDE, (1536, 2048, 1))
    labels = built_in_task("pap-cells").labels
    for number, label in enumerate([*labels, labels[0]]):
        cell = draw("pap-cells", label, number).pixels
        height, width = cell.shape[:2]
        rows, columns = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
        weight = np.clip(12 * (1 - np.hypot(rows, columns)), 0, 1)[..., None]
        stain = 1 - weight + weight * cell / SLIDE
        x, y, stain = (80 + 390 * number, 300, stain) if number < 5 else (900, 0, stain[height // 3 :])
        field[y : y + len(stain), x : x + width] *= stain
    return synthetic_png(field.clip(0, 255).astype(np.uint8))


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for number, content in enumerate(files):
            writer.writestr(f"Roe Jane/{number}", content)
    return archive.getvalue()


def picture_in(png):
    return np.array(Image.open(io.BytesIO(png)))
