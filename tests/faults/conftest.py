from contextlib import closing
from functools import cache
from typing import NamedTuple

import pytest

from federation.data.synthetic import write_synthetic_set
from federation.data.tasks import built_in_task
from tests.faults.cluster import Cluster
from tests.faults.machines import Host
from tests.faults.members import NETWORK, TASK, Portal
from tests.faults.trial import Trial
from tests.s3 import S3Server


def pytest_ignore_collect(collection_path, config):
    return (collection_path.name == "test_lost_nodes.py" and not config.getoption("--faults")) or None


class Undisturbed(NamedTuple):
    phases: list
    model: tuple
    bytes_received: int


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """Four hospitals' images."""
    folders = [tmp_path_factory.mktemp("images") / TASK for _ in range(4)]
    for seed, folder in enumerate(folders):
        write_synthetic_set(built_in_task(TASK), folder, images=40, seed=seed)
    return folders


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with closing(Host(tmp_path_factory.mktemp("host"))) as host:
        yield host


@pytest.fixture(scope="module")
def portal(request, host, layout):
    if layout == "cluster":
        with S3Server() as files, Cluster(host, request.getfixturevalue("services"), files) as portal:
            yield portal
    else:
        with closing(Portal(host)) as portal:
            yield portal


@pytest.fixture(scope="module")
def trial_of(request, host, portal, folders):
    network = {"architecture": "mobilenet"} if request.config.getoption("--faults") else NETWORK
    return lambda nodes, **settings: Trial(host, portal, folders[:nodes], network | settings)


@pytest.fixture(scope="module")
def undisturbed(trial_of, portal):
    """The run that a disturbed one must equal. Its model goes live, for the cases."""

    @cache
    def run(nodes, **settings):
        with trial_of(nodes, **settings) as trial:
            trial.begin()
            shown = trial.finish()
        portal.admin.write(f"models/{shown['model_version']}/make-live/")
        phases = list(trial.routes[0].phases.values())
        return Undisturbed(phases, portal.model(shown["model_version"]), shown["bytes_received"])

    return run
