"""The images that a demo offers to try."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from federation.data.synthetic import is_synthetic
from federation.home import home
from federation.imaging.display import render
from federation.imaging.reader import read_image
from portal.storage import store

MAX_SAMPLES = 12
THUMBNAIL_SIDE = 160
_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".dcm", ""}


@dataclass(frozen=True)
class Sample:
    path: Path

    def read(self) -> bytes:
        return store().read(self.path)

    @property
    def is_synthetic(self) -> bool:
        return is_synthetic(self.read())

    def thumbnail(self) -> np.ndarray:
        picture = Image.fromarray(render(read_image(self.read()).scans[0]))
        picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        return np.array(picture)


def offered(task_name: str) -> list[Sample]:
    paths = sorted(store().children(home("samples") / task_name))
    images = (path for path in paths if path.suffix.lower() in _SUFFIXES and not path.name.startswith("."))
    return list(map(Sample, islice(filter(store().exists, images), MAX_SAMPLES)))
