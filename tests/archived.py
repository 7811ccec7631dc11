"""Small images that pass the archive's checks, and folders of them."""

from functools import cache

import numpy as np

from federation.data.tasks import built_in_task
from federation.imaging.display import to_png
from tests.dicom_files import make_dicom

XRAY = built_in_task("xray-pneumonia")


@cache
def pixels(seed):
    return np.random.default_rng(seed).integers(50, 200, (8, 8), np.uint8).repeat(8, 0).repeat(8, 1)


def png(seed):
    return to_png(pixels(seed))


def dicom(seed, **tags):
    return make_dicom(pixels(seed), **{"Modality": "CR", "PatientID": f"MRN{seed:05}"} | tags)


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


def everything_in(home):
    return b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())
