"""Image files on disk."""

from pathlib import Path

from federation.errors import UnreadableImageError
from federation.imaging.limits import check_file_size


def read_file(path: Path) -> bytes:
    """A file's bytes, refused by its size before any of it is read."""
    if not path.is_file():
        raise UnreadableImageError(
            "This is a folder, not a file." if path.is_dir() else "There is no such file."
        )
    check_file_size(path.stat().st_size)
    try:
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImageError(f"The file cannot be opened: {error.strerror}.") from error
