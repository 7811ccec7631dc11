"""Public image sets in MedMNIST's format, downloaded once and unpacked into class folders."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
from filelock import FileLock
from PIL import Image
from tqdm import tqdm

from federation.data.staging import staged_folder
from federation.data.tasks import built_in_task
from federation.errors import ConferraError

_PARTS = ("train", "test")


@dataclass(frozen=True)
class PublicSet:
    url: str
    md5: str
    #: A built-in task whose labels are in the order of the set's label numbers.
    task: str
    credit: str

    @property
    def file_name(self) -> str:
        return httpx.URL(self.url).path.rpartition("/")[2] or f"{self.task}.npz"


PUBLIC_SETS = {
    "pneumonia": PublicSet(
        url="https://zenodo.org/records/10519652/files/pneumoniamnist_224.npz?download=1",
        md5="d6a3c71de1b945ea11211b03746c1fe1",
        task="xray-pneumonia",
        credit="PneumoniaMNIST at 224 px (MedMNIST v2, Yang et al. 2023), CC BY 4.0",
    )
}


def fetch_public_set(public: PublicSet, folder: Path) -> Path:
    """Make sure that `folder` has the set's `train` and `test` folders, and return it."""
    if not _missing_parts(folder):
        return folder
    archive = folder / public.file_name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if missing := _missing_parts(folder):
                if not archive.exists():
                    _download(public, archive)
                elif _md5(archive) != public.md5:
                    raise ConferraError(
                        f"{archive} is incomplete or another file: its checksum is not {public.md5}. "
                        f"Delete it and try again, or replace it with {public.url}"
                    )
                for part in missing:
                    _unpack(public, archive, part, folder / part)
    except OSError as error:
        raise ConferraError(f"The set could not be stored in {folder}: {error.strerror}.") from error
    return folder


def _missing_parts(folder: Path) -> list[str]:
    return [part for part in _PARTS if not any((folder / part).glob("*/*.png"))]


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _download(public: PublicSet, archive: Path) -> None:
    by_hand = f"Download {public.url} yourself, save it as {archive} and run this again."
    partial = archive.with_name(f".{archive.name}.part")
    try:
        _stream(public.url, partial)
        if _md5(partial) != public.md5:
            raise ConferraError(f"The download has the wrong checksum. {by_hand}")
        partial.replace(archive)
    except httpx.HTTPStatusError as error:
        raise ConferraError(f"The download failed (HTTP {error.response.status_code}). {by_hand}") from error
    except httpx.HTTPError as error:
        raise ConferraError(f"The download failed ({error}). {by_hand}") from error
    finally:
        partial.unlink(missing_ok=True)


def _stream(url: str, target: Path) -> None:
    with httpx.stream("GET", url, follow_redirects=True, timeout=30) as response, target.open("wb") as file:
        response.raise_for_status()
        size = int(response.headers.get("Content-Length", 0)) or None
        with tqdm(desc="Downloading", total=size, unit="B", unit_scale=True) as progress:
            for chunk in response.iter_bytes():
                progress.update(file.write(chunk))


def _unpack(public: PublicSet, archive: Path, part: str, folder: Path) -> None:
    names = built_in_task(public.task).labels
    with np.load(archive, allow_pickle=False) as arrays:
        try:
            images, labels = arrays[f"{part}_images"], arrays[f"{part}_labels"].ravel()
        except (KeyError, ValueError) as error:
            raise ConferraError(f"{archive} has no plain arrays {part}_images and {part}_labels.") from error
    with staged_folder(folder) as staging:
        for name in names:
            (staging / name).mkdir()
        for index, pixels in enumerate(tqdm(images, desc=f"Unpacking {part}", unit=" images")):
            Image.fromarray(pixels).save(
                staging / names[labels[index]] / f"{index:05d}.png", compress_level=1
            )
