"""Values that a fuzzer seldom makes, in every field of every request with a JSON body."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import transaction

from portal.cases.models import Case
from portal.runs.models import Run
from tests.portal.cases.uploads import drawn

TASK = "xray-pneumonia"
HUGE = 10**30
ODD = ["\ud800", "a\0", HUGE, -HUGE, str(HUGE), "²", "nan", f"0,0,{HUGE},{HUGE}", "-5,-5,0,0", True, None, {}]
RAW_BODIES = [
    "[" * 100_000,
    "9" * 5000,
    "null",
    "[]",
    '{"\\ud800": 1}',
    '{"hospitals": [1e999]}',
    '{"hospitals": [NaN]}',
    b"\xff",
]


@pytest.fixture
def requests(live_model, api_as, admin, clinician):
    """Each with a body that is nearly right, so that the odd value is reached."""
    live_model()
    as_admin, as_clinician = api_as(admin), api_as(clinician)
    case = as_clinician.post(
        "/api/v1/cases/", {"image": SimpleUploadedFile("a", drawn()), "task": TASK}
    ).json()
    path = f"cases/{case['id']}/"
    image = f"{path}images/{case['images'][0]['id']}/"
    run = Run.objects.create(task_id=TASK, plan_fields={}, quorum=1, deadline_seconds=1)
    task = {"name": "new", "title": "New", "modality": "xray", "labels": ["a", "b"], "abnormal": ["b"]}
    yield [
        (as_clinician, "PATCH", path, {"reference": "", "agrees": True, "note": ""}),
        (
            as_clinician,
            "POST",
            f"{path}overlays/",
            {"methods": ["gradcam"], "label": "normal", "region": case["regions"][0]["id"]},
        ),
        (as_clinician, "POST", f"{image}region/", {"box": "0,0,99,99"}),
        (as_clinician, "POST", f"{image}black-out/", {"boxes": ["0,0,9,9"], "every_image": False}),
        (as_clinician, "POST", "cases/", {"task": TASK, "region": "0,0,9,9"}),
        (as_admin, "POST", "hospitals/", {"name": "New"}),
        (as_admin, "POST", "tasks/", task),
        (as_admin, "POST", "runs/", {"task": TASK, "hospitals": [], "quorum": 1, "seed": 1, "fraction": 1}),
        (as_admin, "POST", f"runs/{run.id}/withdraw/", {"hospital": 1}),
    ]
    Case.objects.all().delete()


def test_odd_json_causes_no_server_error(requests):
    errors = []
    for client, method, path, usual in requests:
        bodies = [
            json.dumps(usual | {name: value}) for name in usual for odd in ODD for value in (odd, [odd])
        ]
        for body in bodies + RAW_BODIES:
            try:
                with transaction.atomic():
                    client.generic(method, f"/api/v1/{path}", body, "application/json")
                    transaction.set_rollback(True)
            except Exception as error:
                errors.append(f"{path[-16:]} {body[:150]!r}: {type(error).__name__}")
    assert not errors, "\n".join(errors)
