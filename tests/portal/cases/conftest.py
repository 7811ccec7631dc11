import json

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from portal.cases import intake, jobs


@pytest.fixture(autouse=True)
def scan_folder(settings):
    """Rows are rolled back after a test, and files are not."""
    folder = settings.PORTAL_HOME / "scans"
    folder.mkdir(exist_ok=True)
    yield folder
    for path in folder.iterdir():
        path.unlink()


@pytest.fixture
def api(api_as, clinician):
    return api_as(clinician)


@pytest.fixture
def dicom_counts_as_drawn(monkeypatch):
    """Only a PNG can carry the mark without which a synthetic model declines an image."""
    monkeypatch.setattr(intake, "is_synthetic", lambda data: True)


@pytest.fixture
def as_file():
    return lambda content: SimpleUploadedFile("Roe Jane 1970.dcm", content)


@pytest.fixture
def send(api, as_file):
    def post(content, task="xray-pneumonia", **fields):
        return api.post("/api/v1/cases/", {"image": as_file(content), "task": task, **fields})

    return post


@pytest.fixture
def send_batch(api, as_file):
    def post(contents, task="ct-lung", client=api, **fields):
        images = [as_file(content) for content in contents]
        return client.post("/api/v1/cases/batch/", {"images": images, "task": task, **fields})

    return post


@pytest.fixture
def fetch(api):
    return lambda case_id: api.get(f"/api/v1/cases/{case_id}/").json()


@pytest.fixture
def stored_pixels(api):
    def get(case, number=0):
        response = api.get(f"/api/v1/cases/{case['id']}/images/{case['images'][number]['id']}/pixels/")
        scan = json.loads(response["X-Scan"])
        return np.frombuffer(response.content, scan["type"]).reshape(scan["height"], scan["width"])

    return get


@pytest.fixture
def work():
    """Does what the workers would: the quick jobs, and the slow ones if asked."""

    def run(slow=False):
        while jobs.quick_job() or (slow and jobs.slow_job()):
            pass

    return run
