import pytest

from federation.node.samples import read_folder
from federation.progress import no_progress
from portal.hospitals.models import Hospital
from portal.runs.engine import advance_runs
from tests.portal.nodes import ProtocolNode
from tests.portal.runs.driving import QUICK, TASK


@pytest.fixture
def nodes(db, synthetic_folder, feature_cache):
    """Three hospitals of a size, and one with five patients."""
    samples = read_folder(synthetic_folder(TASK.name), TASK, feature_cache, no_progress).samples
    shares = [samples[5::3], samples[6::3], samples[7::3], samples[:5]]
    return [
        ProtocolNode().join(Hospital.objects.create(name=f"Hospital {name}"), TASK.name, share, feature_cache)
        for name, share in zip("WXYZ", shares, strict=True)
    ]


@pytest.fixture
def api(api_as, admin):
    return api_as(admin)


@pytest.fixture
def start(api, nodes):
    def run(**settings):
        response = api.post("/api/v1/runs/", QUICK | settings, format="json")
        assert response.status_code == 201, response.json()
        advance_runs()
        return f"/api/v1/runs/{response.json()['id']}/"

    return run
