"""How large an image may be. Checked against headers, before anything is decoded."""

from federation.errors import UnreadableImageError

MAX_FILE_BYTES = 512 * 2**20
#: A mammogram has up to 30 megapixels, and a microscope or phone camera about 50.
MAX_FRAME_PIXELS = 80_000_000
MAX_FRAMES = 3000
#: About 1,500 CT slices.
MAX_TOTAL_PIXELS = 400_000_000
#: What a deflated DICOM file may hold besides its pixels.
MAX_HEADER_BYTES = 16 * 2**20
#: The JPEG 2000 decoder sets memory aside for every tile, however small.
MAX_TILES = 8192


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UnreadableImageError(f"The file is too large: the limit is {MAX_FILE_BYTES // 2**20} MB.")


def check_frame_size(width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise frame_too_large()


def frame_too_large() -> UnreadableImageError:
    return UnreadableImageError(
        f"The image is too large: the limit is {MAX_FRAME_PIXELS // 10**6} megapixels. "
        "Export a smaller region."
    )


def check_totals(frames: int, pixels: int) -> None:
    if frames > MAX_FRAMES:
        raise UnreadableImageError(f"The file is too large: the limit is {MAX_FRAMES:,} frames or pages.")
    if pixels > MAX_TOTAL_PIXELS:
        raise UnreadableImageError(
            f"The file is too large: the limit is {MAX_TOTAL_PIXELS // 10**6} megapixels over all its frames."
        )
