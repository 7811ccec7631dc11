import gc
import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from federation.data.synthetic import write_synthetic_set
from federation.data.tasks import built_in_task
from federation.node.cache import Cache
from federation.node.samples import read_folder
from federation.plan import RunPlan
from federation.progress import no_progress
from federation.simulation import Simulation, share_out

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """What is imported by now is never garbage, so no collection needs to walk it."""
    gc.freeze()


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that lacks a program or data")
    parser.addoption("--faults", type=int, default=0, help="inject at least this many in tests/faults")
    parser.addoption("--fault-seed", type=int, default=0, help="chooses where the faults land")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes whole files, and everything that shares the demo, so that each is set up once."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("demo" if "demo" in item.fixturenames else item.location[0]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Skipped, which --no-skips forbids: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared_data():
    """The public image sets, which are not part of the repository."""
    folder = Path(os.environ.get("CONFERRA_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public image sets are absent; set CONFERRA_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def synthetic_folder(tmp_path_factory):
    """A folder of 120 drawn training images for a task."""

    @cache
    def folder(task_name):
        path = tmp_path_factory.mktemp("synthetic") / task_name
        write_synthetic_set(built_in_task(task_name), path, images=120, seed=1)
        return path

    return folder


@pytest.fixture(scope="session")
def feature_cache(tmp_path_factory):
    return Cache(tmp_path_factory.mktemp("cache") / "cache.sqlite3")


@pytest.fixture(scope="session")
def synthetic_model(synthetic_folder, feature_cache, tmp_path_factory):
    """The folder of an analytic model version, trained once on drawn images."""

    @cache
    def train(task_name="xray-pneumonia", architecture="mobilenet"):
        plan = RunPlan(task=built_in_task(task_name), architecture=architecture)
        samples = read_folder(synthetic_folder(task_name), plan.task, feature_cache, no_progress).samples
        bundle = Simulation(plan, feature_cache).train(share_out(samples, 3, skew=None, seed=0))
        folder = tmp_path_factory.mktemp("model")
        bundle.save(folder)
        return folder

    return train
