"""Past a limit comes a quick refusal, from a real portal that has little memory to spare."""

import io
import re
import struct
import zipfile
import zlib
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

from federation.imaging import limits, zips
from tests.dicom_files import make_dicom
from tests.portal.cases.uploads import drawn, zipped

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="a memory cap needs Linux")

MB = 2**20
SPARE_BYTES = 200 * MB
SECONDS = 3
TASK = {"task": "xray-pneumonia"}
GREY = np.zeros((8, 8), np.uint16)


@contextmanager
def memory_cap(pid):
    used = int(re.search(r"VmData:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
    before = resource.prlimit(pid, resource.RLIMIT_DATA)
    resource.prlimit(pid, resource.RLIMIT_DATA, (used + SPARE_BYTES, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_DATA, before)


@pytest.fixture(scope="module")
def api(portal):
    """Its first case loads the model, and its deletion leaves the workers idle."""
    api = portal.api("clinician")
    api.delete(f"cases/{api.post('cases/', data=TASK, files={'image': drawn()}).json()['id']}/")
    return api


def black_png(side):
    """Whole and valid, so only the limit stands between it and side² bytes of memory."""

    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + zlib.crc32(content).to_bytes(4)

    packer = zlib.compressobj(1)
    rows = b"".join(packer.compress(bytes(side + 1)) for _ in range(side)) + packer.flush()
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + rows) + chunk(b"IEND")


def zip_of_zeros(megabytes):
    archive = io.BytesIO()
    with (
        zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as writer,
        writer.open("a", "w") as file,
    ):
        for _ in range(megabytes):
            file.write(bytes(MB))
    return archive.getvalue()


def zip_that_states(size):
    archive = bytearray(zipped([b"a"]))
    struct.pack_into("<I", archive, archive.rindex(b"PK\x01\x02") + 24, size)
    return bytes(archive)


TOO_MUCH = {
    "80 megapixels": lambda: black_png(16_000),
    "3,000 frames": lambda: make_dicom(np.zeros((limits.MAX_FRAMES + 1, 8, 8), np.uint8)),
    "400 megapixels": lambda: make_dicom(GREY, Rows=5000, Columns=5000, NumberOfFrames=100),
    "512 MB": lambda: zip_of_zeros(513),
    "2 GB unpacked": lambda: zip_that_states(zips.MAX_UNPACKED_BYTES + 1),
    "limit is 5,000": lambda: zipped([b""] * (zips.MAX_FILES + 1)),
}


@pytest.mark.parametrize("limit", TOO_MUCH)
def test_a_file_past_a_limit(portal, api, limit):
    content = TOO_MUCH[limit]()
    with memory_cap(portal.process.popen.pid):
        answer = api.post("cases/batch/", data=TASK, files={"images": content})
    (outcome,) = answer.json()["files"]
    assert limit in outcome["reason"]
    assert answer.elapsed.total_seconds() < SECONDS


def test_a_large_upload_goes_to_disk_and_not_to_memory(portal, api, tmp_path):
    with (tmp_path / "large").open("w+b") as file, memory_cap(portal.process.popen.pid):
        file.truncate(limits.MAX_FILE_BYTES + 1)
        answer = api.post("cases/", data=TASK, files={"image": file})
    assert (answer.status_code, answer.json()["reason"]) == (
        400,
        "The file is too large: the limit is 512 MB.",
    )


@pytest.mark.parametrize(("role", "size", "status"), [(None, 2048 * MB, 401), ("clinician", 2049 * MB, 413)])
def test_a_huge_request_is_answered_before_its_body_is_sent(portal, role, size, status):
    headers = {"Content-Length": size, "Content-Type": "multipart/form-data; boundary=x"}
    if role:
        headers["Authorization"] = f"Bearer {portal.tokens[role]}"
    connection = HTTPConnection(urlsplit(portal.url).netloc, timeout=SECONDS)
    connection.request("POST", "/api/v1/cases/batch/", headers=headers)
    answer = connection.getresponse()
    assert (answer.status, answer.getheader("Connection")) == (status, "close")
