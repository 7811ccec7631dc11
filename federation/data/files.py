"""The files under a training folder, and which of them a table's row means."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from federation.errors import ConferraError

#: Of a path that is not written exactly, no more folders than this are compared.
_DEEPEST = 32
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "dicomdir"}


@dataclass(frozen=True, slots=True)
class Skipped:
    #: A path relative to the folder, or "labels.csv line N". It may name a patient: keep it at the node.
    name: str
    reason: str


def find_files(folder: Path) -> tuple[list[str], list[Skipped]]:
    """Sorted relative paths of the files under a folder, and whatever could not be listed."""
    names, skipped = [], []
    pending: list[tuple[str, tuple[Path, ...]]] = [("", ())]
    while pending:
        prefix, above = pending.pop()
        try:
            here = (folder / prefix).resolve()
            if here in above:
                skipped.append(Skipped(prefix, "It is a link to a folder that contains it."))
                continue
            with os.scandir(here) as children:
                visible = [child for child in children if not _is_clutter(child.name)]
        except OSError as error:
            if not prefix:
                raise ConferraError(f"The folder {folder} cannot be read: {error.strerror}.") from error
            skipped.append(Skipped(prefix, f"The folder cannot be read: {error.strerror}."))
            continue
        for child in visible:
            name = prefix + child.name
            try:
                if child.is_dir():
                    pending.append((f"{name}/", (*above, here)))
                elif child.is_file():
                    names.append(name)
                else:
                    skipped.append(Skipped(name, "It is a broken link, or not an ordinary file."))
            except OSError as error:
                skipped.append(Skipped(name, f"It cannot be read: {error.strerror}."))
    return sorted(names), sorted(skipped, key=lambda skip: skip.name)


class FileIndex:
    """Finds a file from its path as typed: in any letter case, or by an end that only it has."""

    def __init__(self, names: Collection[str], folder: Path | None = None) -> None:
        """`names` are paths from the folder."""
        roots = (folder.absolute(), folder.resolve()) if folder else ()
        self._roots = {f"{root.as_posix()}/" for root in roots}
        self._names = set(names)

    def find(self, written: str) -> str:
        if not written:
            raise ConferraError("The row names no file.")
        path = posixpath.normpath(written)
        for root in self._roots:
            path = path.removeprefix(root)
        if re.match(r"/|[A-Za-z]:/|\.\.(/|$)", path) and path not in self._names:
            raise ConferraError(f"{written!r} is outside the folder. Give a path from the table's folder.")
        matches = self.fitting(path)
        if not matches:
            raise ConferraError(f"There is no file {written!r}.")
        if len(matches) > 1:
            raise ConferraError(f"{written!r} fits {len(matches)} files. Give its whole path.")
        return next(iter(matches))

    def fitting(self, path: str) -> Collection[str]:
        if path in self._names:
            return [path]
        if loosely := self._loosely.get(folded(path)):
            return loosely
        # A spreadsheet turns the name 0017 into 17, and a script then into 17.0.
        number = re.fullmatch(r"([1-9]\d*|0)(\.0)?", path)
        return self._by_number.get(number[1], ()) if number else ()

    def ending(self, path: str) -> Collection[str]:
        """The files whose whole name ends a longer path, as one from another machine."""
        return next((self._whole[tail] for tail in _tails(folded(path)) if tail in self._whole), ())

    @cached_property
    def _whole(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for name in self._names:
            index[folded(name)].append(name)
        return index

    @cached_property
    def _loosely(self) -> dict[str, set[str]]:
        index = defaultdict(set)
        for name in self._names:
            for form in _tails(folded(name)):
                index[form].add(name)
                index[posixpath.splitext(form)[0]].add(name)
        return index

    @cached_property
    def _by_number(self) -> dict[str, set[str]]:
        index: dict[str, set[str]] = defaultdict(set)
        for form, names in self._loosely.items():
            if form.isdecimal():
                index[form.lstrip("0") or "0"] |= names
        return index


def read_text(path: Path, name: str, most_bytes: int, save_as: str = "UTF-8") -> str:
    """A text file of the folder, which errors call by `name`."""
    try:
        if path.stat().st_size > most_bytes:
            raise ConferraError(f"{name} is larger than {most_bytes // 2**20} MB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConferraError(f"{name} line {line} is not UTF-8 text. Save it as {save_as}.") from error
    except OSError as error:
        raise ConferraError(f"{name} cannot be read: {error.strerror}.") from error


def _tails(path: str) -> Iterator[str]:
    parts = path.split("/")[-_DEEPEST:]
    return ("/".join(parts[start:]) for start in range(len(parts)))


def _is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.casefold() in _CLUTTER


def folded(path: str) -> str:
    # macOS stores accented names decomposed, while tables hold them composed.
    return unicodedata.normalize("NFC", path).casefold()
