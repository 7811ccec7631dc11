import gc
import os
from functools import partial
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from federation.data.synthetic import write_synthetic_set
from federation.data.tasks import built_in_task
from federation.node.cache import Cache
from federation.node.samples import read_folder
from federation.plan import RunPlan
from federation.progress import no_progress
from federation.simulation import Simulation, share_out
from federation.startup import tune_process

tune_process()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

#: The short files come last, so that no worker is left with a long one after the others have finished.
LONGEST_FIRST = ("demo", "tests/faults", "tests/e2e", "tests/portal/runs", "tests/federation/strategies", "")


def pytest_collection_finish():
    """What is imported by now is never garbage, so no collection needs to walk it."""
    gc.freeze()


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that lacks a program or data")
    parser.addoption("--faults", type=int, default=0, help="inject at least this many in tests/faults")
    parser.addoption("--fault-seed", type=int, default=0, help="chooses where the faults land")


def group_of(item):
    """A worker takes whole files, and all that shares a running portal, so that each is set up once."""
    if "demo" in item.fixturenames:
        return "demo"
    if item.name.endswith("[cluster]"):
        return f"{item.nodeid.split('::')[0]}-cluster"
    return "tests/e2e/access" if item.nodeid.startswith("tests/e2e/access/") else item.nodeid.split("::")[0]


def place_in_queue(item):
    return next(place for place, start in enumerate(LONGEST_FIRST) if group_of(item).startswith(start))


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    yield
    items.sort(key=place_in_queue)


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


@pytest.fixture(scope="module")
def layout(request):
    """A test that also runs on PostgreSQL and Redis parametrises this with "cluster"."""
    return getattr(request, "param", "one-machine")


@pytest.fixture(scope="module")
def services():
    """An empty PostgreSQL and Redis of the module's own."""
    from tests.services import Services, are_installed

    if not are_installed():
        pytest.skip("PostgreSQL or Redis is not installed")
    with Services() as started:
        yield started


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """`made_once(name, make)` is a path that `make(path)` has filled, in whichever worker asked first."""
    own = tmp_path_factory.getbasetemp()
    shared = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "made-once"

    def made(name, make):
        (path := shared / name).parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not (done := Path(f"{path}.done")).exists():
                make(path)
                done.touch()
        return path

    return made


@pytest.fixture(scope="session")
def synthetic_folder(made_once):
    """A folder of 120 drawn training images for a task."""
    return lambda task_name: made_once(
        f"synthetic/{task_name}", partial(write_synthetic_set, built_in_task(task_name), images=120, seed=1)
    )


@pytest.fixture(scope="session")
def feature_cache(made_once):
    return Cache(made_once("cache.sqlite3", Cache))


@pytest.fixture(scope="session")
def synthetic_model(synthetic_folder, feature_cache, made_once):
    """The folder of an analytic model version, trained once on drawn images."""

    def train(task_name, architecture, folder):
        plan = RunPlan(task=built_in_task(task_name), architecture=architecture)
        samples = read_folder(synthetic_folder(task_name), plan.task, feature_cache, no_progress).samples
        Simulation(plan, feature_cache).train(share_out(samples, 3, skew=None, seed=0)).save(folder)

    return lambda task_name="xray-pneumonia", architecture="mobilenet": made_once(
        f"models/{task_name}-{architecture}", partial(train, task_name, architecture)
    )
