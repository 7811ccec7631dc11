"""A real Orthanc and DCMTK's tools, as a hospital's DICOM systems."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path

import httpx
import pytest
from pydicom import dcmread

from tests.e2e.processes import Process, wait_for

LOGIN = ("reader", "a password of the tests")


def program(name):
    # Not from PATH, where pynetdicom puts programs that have DCMTK's names.
    if not (path := shutil.which(name, path=f"{os.defpath}:/usr/sbin:/usr/local/bin")):
        pytest.skip(f"{name} is not installed")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def dcmtk(name, *arguments):
    done = subprocess.run([program(name), *map(str, arguments)], capture_output=True, timeout=60)
    return done.returncode, (done.stdout + done.stderr).decode("latin-1")


def storescu(port, called, *files, caller="MODALITY", options=()):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.dcm") for number in range(len(files))]
        for path, data in zip(paths, files, strict=True):
            path.write_bytes(data)
        titles = ("-aet", caller, "-aec", called)
        return dcmtk("storescu", "-v", "-R", *options, *titles, "127.0.0.1", port, *paths)


class Orthanc:
    def __init__(self, http, port):
        self.http, self.port = http, port
        self.web = f"{http.base_url}/dicom-web"

    def add(self, data):
        return self.http.post("/instances", content=data).raise_for_status().json()

    def send(self, resource, modality="opinion"):
        self.http.post(f"/modalities/{modality}/store", content=resource).raise_for_status()

    def ours(self, patient):
        """Conferra's reports and overlays that are filed under a patient."""
        query = {"Level": "Instance", "Query": {"PatientID": patient, "SeriesDescription": "Conferra*"}}
        ids = self.http.post("/tools/find", json=query).json()
        found = [dcmread(BytesIO(self.http.get(f"/instances/{each}/file").content)) for each in ids]
        return sorted(found, key=lambda dataset: dataset.SeriesNumber)

    def wait_for_ours(self, patient, count, describe):
        wait_for(lambda: len(self.ours(patient)) >= count, 60, describe)
        return self.ours(patient)


@contextmanager
def running_orthanc(folder, node_port):
    port, http_port = free_port(), free_port()
    configuration = {
        "StorageDirectory": str(folder),
        "IndexDirectory": str(folder),
        "SyncStorageArea": False,
        "HttpPort": http_port,
        "DicomPort": port,
        "DicomAet": "ORTHANC",
        "DicomCheckCalledAet": True,
        "RemoteAccessAllowed": False,
        "AuthenticationEnabled": True,
        "RegisteredUsers": dict([LOGIN]),
        "DicomAlwaysAllowStore": False,
        "DicomAlwaysAllowEcho": False,
        "DicomCheckModalityHost": True,
        "DicomModalities": {name: [name.upper(), "127.0.0.1", node_port] for name in ("opinion", "archive")},
        "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
    }
    (folder / "orthanc.json").write_text(json.dumps(configuration))
    with (
        Process([program("Orthanc"), folder / "orthanc.json"], folder) as process,
        httpx.Client(
            base_url=f"http://127.0.0.1:{http_port}", auth=LOGIN, trust_env=False, timeout=60
        ) as http,
    ):

        def is_up():
            with suppress(httpx.TransportError):
                return http.get("/system").is_success

        process.wait_until(is_up)
        yield Orthanc(http, port)
