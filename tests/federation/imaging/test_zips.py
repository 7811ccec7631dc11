import struct
import tracemalloc
from io import BytesIO
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from federation.errors import UnreadableImageError
from federation.imaging import limits, zips
from federation.imaging.zips import files_in_zip, is_zip
from tests.dicom_files import make_dicom

NAME = "private-name"
# Offsets and formats in an entry of the index (APPNOTE 4.3.12).
FLAGS, CHECKSUM, SIZE = (8, "<H"), (16, "<I"), (24, "<I")


def make_zip(files, method=ZIP_DEFLATED):
    file = BytesIO()
    with ZipFile(file, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def with_first_entry(data, field, value):
    changed, (offset, layout) = bytearray(data), field
    struct.pack_into(layout, changed, data.index(b"PK\x01\x02") + offset, value)
    return bytes(changed)


def unpacked(data):
    return list(files_in_zip(BytesIO(data)))


def test_a_zip_is_known_by_its_first_bytes():
    assert is_zip(make_zip({"a": b"1"})[:4])
    assert is_zip(make_zip({}))
    assert not is_zip(b"")
    assert not is_zip(b"PK is not enough")


def test_dicom_with_a_zip_signature_in_its_preamble_is_not_a_zip():
    assert not is_zip(b"PK\x03\x04" + make_dicom(np.zeros((2, 2), np.uint8))[4:])


@pytest.mark.parametrize("method", [ZIP_STORED, ZIP_DEFLATED])
def test_files_come_in_natural_order(method):
    names = ["./1", "s2/IM1", "s2/im2", "s2/IM10", "s10/IM1", "x²"]
    data = make_zip({name: name for name in reversed(names)}, method)
    assert unpacked(data) == [name.encode() for name in names]


def test_folders_and_clutter_are_ignored():
    clutter = ["a/", ".DS_Store", "a/._1", ".git/b", "__MACOSX/a/1", "a/Thumbs.db", "DICOMDIR", "a\\.hidden"]
    assert unpacked(make_zip(dict.fromkeys(clutter, b"") | {"a/1": b"image"})) == [b"image"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: with_first_entry(data, FLAGS, 1), "encrypted"),
        (lambda data: with_first_entry(data, CHECKSUM, 0), "damaged"),
        (lambda data: data.replace(NAME.encode(), NAME.upper().encode(), 1), "damaged"),
        (lambda data: with_first_entry(data, SIZE, limits.MAX_FILE_BYTES + 1), "too large"),
    ],
)
def test_a_bad_file_is_an_error_without_its_name_and_the_rest_follow(spoil, cause):
    error, rest = unpacked(spoil(make_zip({NAME: b"first", "z": b"second"})))
    assert isinstance(error, UnreadableImageError)
    assert cause in str(error)
    assert NAME not in str(error).lower()
    assert rest == b"second"


def test_a_zip_within_a_zip_is_not_opened():
    error, rest = unpacked(make_zip({"a.dcm": make_zip({"b": b"inner"}), "z": b"second"}))
    assert "another zip" in str(error)
    assert rest == b"second"


def test_a_method_that_cannot_be_bounded_is_refused():
    [error] = unpacked(make_zip({"a": b"1"}, ZIP_BZIP2))
    assert "unsupported method" in str(error)


def test_a_file_that_understates_its_size_is_not_inflated():
    data = with_first_entry(make_zip({"a": bytes(30 * 2**20)}), SIZE, 100)
    tracemalloc.start()
    [error] = unpacked(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "damaged" in str(error)
    assert peak < 2 * 2**20


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (make_zip({}), "no files"),
        (make_zip({"a/": b"", ".hidden": b"1"}), "no files"),
        (make_zip({NAME: b"1"})[:-30], "truncated"),
        (with_first_entry(make_zip({"a": b"1"}), SIZE, zips.MAX_UNPACKED_BYTES + 1), "2 GB unpacked"),
    ],
    ids=["empty", "only clutter", "truncated", "too large"],
)
def test_a_whole_zip_is_refused_before_anything_is_unpacked(data, cause):
    with pytest.raises(UnreadableImageError, match=cause):
        files_in_zip(BytesIO(data))


def test_files_are_counted_whatever_the_zip_claims():
    data = bytearray(make_zip({str(number): b"" for number in range(zips.MAX_FILES + 1)}, ZIP_STORED))
    struct.pack_into("<HH", data, data.rindex(b"PK\x05\x06") + 8, 1, 1)
    with pytest.raises(UnreadableImageError, match="limit is 5,000"):
        files_in_zip(BytesIO(data))


def test_a_huge_index_is_refused_unparsed():
    size = zips.MAX_INDEX_BYTES + 1
    end = struct.pack("<4s4H2IH", b"PK\x05\x06", 0, 0, 1, 1, size, 0, 0)
    with pytest.raises(UnreadableImageError, match="too many files"):
        files_in_zip(BytesIO(bytes(size) + end))


def test_a_file_may_be_larger_than_the_index():
    image = bytes(zips.MAX_INDEX_BYTES + 2**20)
    assert unpacked(make_zip({"a": image}, ZIP_STORED)) == [image]


def test_a_long_ct_series_is_within_the_limits():
    data = bytearray(make_zip({f"{'1.2.840.' * 20}/{number}.dcm": b"" for number in range(1500)}))
    entry = 0
    while (entry := data.find(b"PK\x01\x02", entry + 1)) > 0:
        struct.pack_into("<I", data, entry + SIZE[0], 512 * 512 * 2 + 20_000)
    assert len(unpacked(data)) == 1500


@given(st.integers(0, 10_000), st.integers(0, 255))
def test_any_changed_byte_gives_true_contents_or_a_nameless_error(place, value):
    data = bytearray(make_zip({f"{NAME}1": b"first" * 20, f"{NAME}2": b"second" * 20}))
    data[place % len(data)] = value
    try:
        results = unpacked(data)
    except UnreadableImageError as error:
        results = [error]
    for result in results:
        assert result in (b"first" * 20, b"second" * 20) or isinstance(result, UnreadableImageError)
        assert NAME not in str(result)
