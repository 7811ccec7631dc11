"""Small files of every kind that a decoder might read differently."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
from PIL import Image, ImageCms, PngImagePlugin

NOISE = np.random.default_rng(0).integers(0, 256, (37, 51, 4), np.uint8)
RGBA = Image.fromarray(NOISE)
RGB, GREY = RGBA.convert("RGB"), RGBA.convert("L")
XMP = '<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def _turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def _png_with(*chunks, xmp=None):
    info = PngImagePlugin.PngInfo()
    for chunk in chunks:
        info.add(*chunk)
    if xmp:
        info.add_itxt("XML:com.adobe.xmp", xmp, zip=True)
    return saved(RGB, "PNG", pnginfo=info)


def _swapped_profile():
    """sRGB with red and blue exchanged, which nothing could overlook."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")


def _grey_png(width, height, passes, interlace=0):
    rows = b"".join(b"\0" + row.tobytes() for each in passes for row in each)
    header = struct.pack(">IIB3xB", width, height, 8, interlace)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    framed = (struct.pack(f">I{len(each)}sI", len(each) - 4, each, zlib.crc32(each)) for each in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _claiming(width, height):
    return _grey_png(width, height, [np.array(GREY)])


def _interlaced():
    steps = (0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)
    passes = [np.array(GREY)[top::down, left::across] for top, down, left, across in steps]
    return _grey_png(*GREY.size, passes, interlace=1)


def _bmp_with_gamma():
    """Of version 4, calibrated to odd primaries and a gamma of 1."""
    bmp = saved(RGB, "BMP")
    space = bytes(20) + struct.pack("<9I3I", *(2**28 + 2**29 * np.eye(3, dtype=int)[::-1]).flat, *[2**16] * 3)
    return bmp[:10] + struct.pack("<II", 122, 108) + bmp[18:54] + space + bmp[54:]


READ = {
    **{f"{mode} PNG": saved(RGBA.convert(mode), "PNG") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")},
    **{f"{mode} BMP": saved(RGB.convert(mode), "BMP") for mode in ("L", "P", "RGB")},
    **{f"JPEG turned {way}": saved(RGB, "JPEG", exif=_turned(way)) for way in range(10)},
    **{f"JPEG {way}": saved(RGB, "JPEG", subsampling=way) for way in ("4:4:4", "4:2:2")},
    "grey JPEG": saved(GREY, "JPEG"),
    "grey in three channels": saved(GREY.convert("RGB"), "PNG"),
    "progressive JPEG": saved(RGB, "JPEG", progressive=True),
    "JPEG in RGB": saved(RGB, "JPEG", keep_rgb=True),
    "JPEG with a profile": saved(RGB, "JPEG", icc_profile=_swapped_profile()),
    "JPEG turned by XMP": saved(RGB, "JPEG", xmp=XMP.encode()),
    "JPEG whose EXIF overrules XMP": saved(RGB, "JPEG", xmp=XMP.encode(), exif=_turned(1)),
    "JPEG with a second picture": saved(RGB, "MPO", save_all=True, append_images=[GREY]),
    "PNG with a profile": saved(RGB, "PNG", icc_profile=_swapped_profile()),
    "PNG with gamma": _png_with((b"gAMA", struct.pack(">I", 100_000))),
    "PNG turned": saved(RGB, "PNG", exif=_turned(8)),
    "PNG turned by XMP": _png_with(xmp=XMP),
    "PNG with a clear grey": saved(GREY, "PNG", transparency=GREY.getpixel((0, 0))),
    "PNG with a clear colour": saved(RGB, "PNG", transparency=RGB.getpixel((0, 0))),
    "interlaced PNG": _interlaced(),
    "BMP with a colour space": _bmp_with_gamma(),
    "PNG of 2 bits": saved(RGB.quantize(4), "PNG", bits=2),
    "animated PNG": saved(RGB, "PNG", save_all=True, default_image=True, append_images=[RGB.rotate(90)]),
}

#: With words of the message.
REFUSED = [
    (b"", "empty"),
    (b"II*\0" + bytes(124) + b"DICM" + bytes(99), "cannot read DICOM"),
    (saved(GREY, "TIFF"), "cannot read TIFF"),
    (saved(Image.fromarray(NOISE[..., 0] * np.uint16(16)), "PNG"), "16-bit PNG"),
    (saved(RGB.convert("CMYK"), "JPEG"), "CMYK"),
    (imagecodecs.jpeg8_encode(np.array(RGB), subsampling="440"), "subsampled"),
    (imagecodecs.jpeg8_encode(np.array(GREY), lossless=True), "lossless"),
    (saved(RGBA, "BMP"), "8 or 24 bits"),
    (saved(RGB, "GIF"), "a GIF image"),
    (b"\0\0\0\x18ftypheic" + bytes(99), "HEIC"),
    (b"PK\x03\x04" + bytes(99), "a zip archive"),
    (b"notes", "not an image"),
    (_png_with((b"tEXt", b"Raw profile type exif\0...")), "which way up"),
    (_claiming(20_000, 20_000), "40 megapixels"),
    *((saved(RGB, kind)[:-300], "damaged or truncated") for kind in ("PNG", "JPEG", "BMP")),
    (_claiming(51, 74), "damaged or truncated"),
]
