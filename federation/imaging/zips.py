"""The files in a zip, one at a time. Their names often name the patient, so no message quotes one."""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from federation.errors import UnreadableImageError
from federation.imaging import limits
from federation.imaging.dicom_parsing import has_dicom_prefix

MAX_FILES = 5000
#: A CT of 1,500 slices unpacks to 0.8 GB.
MAX_UNPACKED_BYTES = 2 * 2**30
#: The index has about 100 bytes an entry, and `ZipFile` parses all of it before anything can be counted.
MAX_INDEX_BYTES = 4 * 2**20

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir"}
_ENCRYPTED_FLAG = 1


class ZipLimits(NamedTuple):
    files: int
    unpacked_bytes: int
    index_bytes: int


def is_zip(data: bytes) -> bool:
    """From the first bytes. Given 132 or more, a DICOM file is never taken for one, whatever its preamble."""
    return data.startswith((b"PK\x03\x04", b"PK\x05\x06")) and not has_dicom_prefix(data)


def files_in_zip(file: IO[bytes]) -> Iterator[bytes | UnreadableImageError]:
    """Each file's bytes, or why it cannot be had, in natural name order.

    A zip that is damaged, empty or over a limit raises at the call, before anything is unpacked.
    """
    return _unpack_each(*open_zip(file, ZipLimits(MAX_FILES, MAX_UNPACKED_BYTES, MAX_INDEX_BYTES)))


def open_zip(file: IO[bytes], most: ZipLimits) -> tuple[ZipFile, list[ZipInfo]]:
    """The zip, and its files without the clutter."""
    archive = _open(file, most)
    members = [member for member in archive.infolist() if not _is_clutter(member)]
    if not members:
        raise UnreadableImageError("The zip holds no files.")
    if len(members) > most.files:
        raise _too_many_files(most)
    if sum(member.file_size for member in members) > most.unpacked_bytes:
        raise UnreadableImageError(
            f"The zip is too large: the limit is {most.unpacked_bytes // 2**30:,} GB unpacked."
        )
    return archive, members


class _Metered:
    """`ZipFile` takes the index in one read. Refusing that read spares parsing a huge one."""

    def __init__(self, file: IO[bytes], most: ZipLimits) -> None:
        self._file, self._most = file, most
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable
        self.largest_read: int | None = most.index_bytes

    def read(self, size: int = -1) -> bytes:
        if self.largest_read is not None and size > self.largest_read:
            raise _too_many_files(self._most)
        return self._file.read(size)


def _open(file: IO[bytes], most: ZipLimits) -> ZipFile:
    metered = _Metered(file, most)
    try:
        archive = ZipFile(metered)
    except UnreadableImageError:
        raise
    except Exception:
        # On bad input zipfile raises many types, with messages that quote names.
        raise UnreadableImageError("The zip is damaged or truncated. Copy or create it again.") from None
    metered.largest_read = None
    return archive


def _unpack_each(archive: ZipFile, members: list[ZipInfo]) -> Iterator[bytes | UnreadableImageError]:
    with archive:
        for member in sorted(members, key=_natural_order):
            try:
                yield unpack(archive, member)
            except UnreadableImageError as error:
                yield error


def unpack(archive: ZipFile, member: ZipInfo, any_kind: bool = False) -> bytes:
    if member.flag_bits & _ENCRYPTED_FLAG:
        raise UnreadableImageError("The file is encrypted. Create the zip again without a password.")
    # zipfile puts no bound on what one step of bzip2 or LZMA unpacks to.
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise UnreadableImageError(
            "The file is packed by an unsupported method. Create the zip again with standard compression."
        )
    limits.check_file_size(member.file_size)
    try:
        with archive.open(member) as stream:
            # A sized read inflates no more than that; if the stated size is a lie, the checksum fails.
            data = stream.read(member.file_size + 1)
    except Exception:
        raise UnreadableImageError("The file is damaged in the zip. Create the zip again.") from None
    if is_zip(data) and not any_kind:
        raise UnreadableImageError("The file is another zip, or an office document. Upload a zip by itself.")
    return data


def _parts(member: ZipInfo) -> list[str]:
    # Some Windows programs separate folders with backslashes.
    return re.split(r"[/\\]", member.filename.casefold())


def _is_clutter(member: ZipInfo) -> bool:
    parts = _parts(member)
    is_hidden = any(part.startswith(".") and part not in (".", "..") for part in parts)
    return not parts[-1] or is_hidden or not _CLUTTER.isdisjoint(parts)


def _natural_order(member: ZipInfo) -> list[str]:
    """So that slice 2 comes before slice 10. A UID's numbers have fewer than 64 digits."""
    return [re.sub(r"[0-9]+", lambda number: number[0].zfill(64), part) for part in _parts(member)]


def _too_many_files(most: ZipLimits) -> UnreadableImageError:
    return UnreadableImageError(f"The zip holds too many files: the limit is {most.files:,}.")
