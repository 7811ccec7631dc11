import pytest

from federation.errors import ConferraError
from federation.home import home, replacing, sole_use


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("CONFERRA_HOME", str(tmp_path))


def test_a_start_clears_what_was_half_written_and_nothing_else(tmp_path):
    halves = [
        home() / ".partial-a",
        home("node", "backbones") / ".partial-b",
        home("node", ".partial-c") / "d",
    ]
    others = [home("node", "backbones") / "whole", home("portal") / ".partial-of-a-running-portal"]
    for file in halves + others:
        file.touch()
    with sole_use(home("node"), "node"):
        assert {file for file in halves + others if file.exists()} == set(others)


def test_a_refused_second_start_spares_what_the_first_is_writing():
    with sole_use(home("node"), "node"), replacing(home("node") / "file") as file:
        file.write(b"whole")
        with pytest.raises(ConferraError, match="already running"), sole_use(home("node"), "node"):
            pass
    assert (home("node") / "file").read_bytes() == b"whole"
