import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from federation.data.tasks import built_in_task
from federation.errors import ConferraError
from federation.node import approvals, counts, membership, sent
from federation.node.approvals import Standing
from federation.node.archive import training
from federation.node.archive.store import open_archive
from federation.node.description import describe
from federation.node.link import heartbeat_of
from federation.node.outflows import OUTFLOW_OF, is_readable
from federation.node.state import NodeState
from federation.plan import RunPlan
from federation.privacy.ledger import Ledger
from federation.progress import no_progress
from federation.protocol import ActiveRun, Policy
from federation.strategies.catalogue import PHASES
from tests.archived import png, write

TASK = built_in_task("xray-pneumonia")
MASKED = ActiveRun(run=7, started=datetime(2027, 1, 1, tzinfo=UTC), plan=RunPlan(task=TASK))
UNMASKED = MASKED.model_copy(update={"plan": RunPlan(task=TASK, strategy="krum")})


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("CONFERRA_HOME", str(tmp_path))
    joined = NodeState.new("http://127.0.0.1:1")
    joined.hospital, joined.tasks_without_folder = "North", [TASK.name]
    joined.save()
    return joined


def standing(run):
    return approvals.standing_of(NodeState.load(), run)


def test_every_phase_is_described_and_as_masked_as_it_is():
    assert OUTFLOW_OF.keys() == PHASES.keys()
    for name, question in PHASES.items():
        assert is_readable(MASKED.plan, OUTFLOW_OF[name]) != question.summable, name


@pytest.mark.parametrize(("policy", "waiting"), [("ask", [1, 1]), ("masked", [0, 1]), ("unmasked", [0, 0])])
def test_a_policy_says_which_runs_wait(policy, waiting):
    membership.allow(TASK.name, Policy(policy))
    assert [standing(run) is Standing.WAITING for run in (MASKED, UNMASKED)] == waiting


def test_an_approval_holds_for_one_hub_run_and_plan(state):
    approvals.note(state, [UNMASKED], lambda plan: {})
    approvals.decide(key := approvals.find(7).key, True, "operator")
    assert standing(UNMASKED) is Standing.APPROVED
    longer = UNMASKED.plan.model_copy(update={"rounds": 6})
    for change in ({"run": 8}, {"started": datetime.now(UTC)}, {"plan": longer}):
        assert standing(UNMASKED.model_copy(update=change)) is Standing.WAITING
    assert approvals.standing_of(state.model_copy(update={"credential": "x"}), UNMASKED) is Standing.WAITING

    membership.allow(TASK.name, only_private=True)
    assert standing(UNMASKED) is Standing.RULED_OUT
    approvals.note(state, [UNMASKED.model_copy(update={"plan": longer})], lambda plan: {})
    with pytest.raises(ConferraError, match="no longer the one that was shown"):
        approvals.decide(key, True, "operator")


def test_a_run_that_has_begun_is_described_by_the_images_that_it_used(state, tmp_path_factory):
    films = write(tmp_path_factory.mktemp("films"), {f"normal/{seed}": png(seed) for seed in range(3)})
    samples = training.training_set(open_archive(), TASK, films, no_progress).samples
    approvals.note(state, [MASKED], lambda plan: {})
    assert "3 images of 3 patients are ready" in describe(approvals.find(7)).text()
    training.record_use(open_archive(), TASK.name, 7, state.url, samples[:2])
    assert "It has used 2 images." in describe(approvals.find(7)).text()


@pytest.mark.parametrize(("strategy", "is_told"), [("analytic", True), ("fedavg", False)])
def test_second_views_are_described_where_they_are_summed(state, strategy, is_told):
    run = MASKED.model_copy(update={"plan": RunPlan(task=TASK, strategy=strategy, augment=True)})
    approvals.note(state, [run], lambda plan: {})
    assert ("cropped view" in describe(approvals.find(7)).text()) is is_told


def test_changes_made_at_once_are_all_kept():
    def add(number):
        with NodeState.changing() as state:
            state.tasks_without_folder.append(str(number))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add, range(12)))
    assert len(NodeState.load().tasks) == 13


def test_the_log_sums_up_repeats_and_drops_the_oldest(state, monkeypatch):
    log, heartbeat = sent.SentLog(state.url), heartbeat_of(state, Ledger(None))
    for percent in range(3):
        log.heartbeat(heartbeat.model_copy(update={"percent": percent}))
    assert [entry.times for entry in sent.page()] == [3]
    monkeypatch.setattr(sent, "MOST_ENTRIES", 4)
    for number in range(6):
        log.request(str(number))
    assert [json.loads(line)["summary"][-1] for line in sent.export()] == list("2345")
    assert [entry.summary[-1] for entry in sent.page(before=sent.page(limit=2)[-1].id)] == list("32")


def watch(seed, arrivals):
    """What the hub sees of one label as patients come, one between two looks."""
    ledger, chance = Ledger(None), random.Random(seed)
    for number in range(1, arrivals + 1):
        counts.revise(ledger, TASK.name, [set(map(str, range(number)))], chance)
        yield number, ledger.get(counts.ToldCounts, TASK.name).counts[0]


def test_a_count_moves_in_batches_and_at_no_set_patient():
    firsts = set()
    for seed in range(30):
        revised, shown = [0], None
        for number, told in watch(seed, 70):
            if told != shown:
                assert number - revised[-1] >= 5 and number >= 10
                assert told % 10 == 0 and abs(told - number) < 25
                revised.append(number)
                shown = told
        firsts.add(revised[1])
    assert len(firsts) >= 8


@pytest.mark.parametrize("choice", [{"only_private": True}, {"counts": False}])
def test_counts_can_be_kept_back(state, choice):
    counts.revise(ledger := Ledger(None), TASK.name, [set(map(str, range(100))), {"one"}], random.Random(0))
    assert heartbeat_of(state, ledger).counts == {TASK.name: (100, None)}
    membership.allow(TASK.name, **choice)
    assert heartbeat_of(NodeState.load(), ledger).counts == {}
