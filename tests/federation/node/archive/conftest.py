import pytest

from federation.node.archive.store import open_archive
from federation.node.archive.training import training_set
from federation.progress import no_progress
from tests.archived import XRAY, write


@pytest.fixture
def node_home(tmp_path, monkeypatch):
    monkeypatch.setenv("CONFERRA_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def archive(node_home):
    return open_archive()


@pytest.fixture
def films(tmp_path):
    return tmp_path / "films"


@pytest.fixture
def begin_run(archive, films):
    """Writes files into the watched folder, and gives the training set."""
    return lambda files=(), task=XRAY: training_set(archive, task, write(films, dict(files)), no_progress)
