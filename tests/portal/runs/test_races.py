"""A second worker, or a revocation, that comes at the worst moment."""

import pytest

from federation.home import PARTIAL
from federation.messages import digest_of, encode
from portal import locks
from portal.hospitals.nodes import revoke
from portal.runs import engine, steps, updates
from portal.runs.engine import advance_runs
from portal.runs.models import Assignment, Phase, Run
from portal.web.errors import ConflictError
from tests.portal.runs.driving import work_off


@pytest.mark.parametrize("moment", ["read_exchange", "write_exchange"])
def test_a_phase_that_two_workers_close_is_followed_by_one(start, nodes, monkeypatch, moment):
    start()
    work_off(nodes, until=("newcomers", "reveal"))
    for node in nodes:
        node.answer()
    slow = getattr(steps, moment)

    def overtaken(*arguments):
        monkeypatch.undo()
        assert advance_runs()
        return slow(*arguments)

    monkeypatch.setattr(steps, moment, overtaken)
    engine._advance_safely(Run.objects.get())
    assert [phase.closed is None for phase in Phase.objects.all()] == [False, False, False, True]
    assert Run.objects.values_list("status", "error").get() == ("running", "")
    # The loser had a session of its own, and the nodes must not meet it.
    work_off(nodes, until=("census", "offer"))
    assert Phase.objects.count() == 7


def test_files_that_no_phase_names_go_unless_a_worker_is_at_the_run(start, nodes):
    start()
    run = Run.objects.get()
    needed = set(run.folder.iterdir())
    strays = {run.step_file("0" * 64), run.folder / f"{PARTIAL}step"}
    for stray in strays:
        stray.write_bytes(b"second moments")
    with locks.holding(locks.name_of(Run, run.id)):
        advance_runs()
    assert set(run.folder.iterdir()) == needed | strays
    advance_runs()
    assert set(run.folder.iterdir()) == needed


def test_an_update_does_not_count_if_its_node_is_revoked_while_it_arrives(start, nodes):
    start()
    assignment = Assignment.objects.get(id=nodes[0].work.assignment)
    pieces = [b"", data := encode(nodes[0].compute().tensors)]

    def read(size):
        revoke(assignment.hospital)
        return pieces.pop()

    with pytest.raises(ConflictError):
        updates.receive(assignment, assignment.hospital.node, read, digest_of(data), None)
    assert Run.objects.get().bytes_received == 0
