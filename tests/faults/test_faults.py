"""`--faults N` goes on, over three kinds of run, until N have landed. With `-s` it prints their table."""

import itertools
import random
from collections import Counter
from datetime import UTC, datetime

import pytest

from tests.e2e.processes import wait_for
from tests.faults.cluster import Cluster
from tests.faults.faults import DEATH, Fault

pytestmark = pytest.mark.parametrize("layout", ["one-machine", "cluster"], indirect=True)

STAGES = ("offer", "mask", "reveal", "plain")
RUNS = [
    {"nodes": 3},
    {"nodes": 4, "strategy": "fedavg", "rounds": 2},
    {"nodes": 2, "secure_aggregation": False},
]


def schedule(offered, phases, nodes, landed, most, chooser):
    """The pairs of kind and stage that have landed least come first. A node has one fault a phase."""
    faults, times = [], Counter((fault.kind, fault.phase.stage) for fault in landed)
    kinds = Counter(fault.kind for fault in landed)
    options = [
        Fault(kind, phase, node, part, chooser.uniform(0.05, 0.95))
        for kind, phase, node in itertools.product(offered.values(), phases, range(nodes))
        for part in kind.parts
        if part != "backbone" or phase.fetches_backbone
    ]
    chooser.shuffle(options)
    while options and len(faults) < most:
        # Backbones are fetched in few phases, and would seldom be drawn by chance.
        fault = min(
            options, key=lambda f: (times[f.kind, f.phase.stage], kinds[f.kind], f.part != "backbone")
        )
        faults.append(fault)
        times[fault.kind, fault.phase.stage] += 1
        kinds[fault.kind] += 1
        options = [
            other
            for other in options
            if other.phase != fault.phase
            or not (other.node == fault.node or (other.kind.comes_last and fault.kind.comes_last))
        ]
    return faults


def assert_nothing_is_left_behind(trial):
    machines = [*trial.portal.machines, *(route.node for route in trial.routes)]

    def leftovers():
        patterns = [".partial-*", "portal/incoming/*/tmp*", "node/outbox/*"]
        found = [file for machine in machines for pattern in patterns for file in machine.files(pattern)]
        return found + trial.portal.spent_files()

    wait_for(lambda: not leftovers(), 60, leftovers)
    for machine in machines:
        assert "Traceback" not in machine.log and not machine.has_ended(), machine.log


def assert_no_case_is_lost(portal):
    cases = portal.cases()
    stored = {case["reference"]: case["id"] for case in cases}
    assert len(stored) == len(cases), "A case was stored twice."
    assert {pair for pair in portal.uploads.items() if pair[1]} <= stored.items()
    for case in map(portal.finished_case, stored.values()):
        assert case["probabilities"] and case["overlays"].keys() == {"gradcam", "saliency", "lime"}, case
        assert all(overlay["faithfulness"] for overlay in case["explanations"]), case


def print_table(kinds, landed):
    counts = Counter((fault.kind.name, fault.phase.stage) for fault in landed)
    rows = {name: [counts[name, stage] for stage in STAGES] for name in kinds}
    rows["all"] = [sum(column) for column in zip(*rows.values(), strict=True)]
    print("\n| fault |", " | ".join(STAGES), "| all |\n|---" + "|--:" * (len(STAGES) + 1) + "|")
    for name, row in rows.items():
        print("|", " | ".join(map(str, [name, *row, sum(row)])), "|")


def test_a_disturbed_run_ends_with_the_same_model(request, host, portal, trial_of, undisturbed):
    wanted, chooser = request.config.getoption("--faults"), random.Random(request.config.option.fault_seed)
    landed = []
    for settings in itertools.cycle(RUNS):
        expected = undisturbed(**settings)
        with trial_of(**settings) as trial:
            most = 60 if wanted else len(portal.kinds)
            faults = schedule(portal.kinds, expected.phases, settings["nodes"], landed, most, chooser)
            trial.plant(*faults)
            trial.begin()
            shown = trial.finish()
            assert not trial.pending
            assert portal.model(shown["model_version"]) == expected.model
            assert shown["bytes_received"] == expected.bytes_received
            for route in trial.routes:
                asked = [phase[:3] for phase in route.phases.values()]
                assert asked == [phase[:3] for phase in expected.phases], "A step was asked for again."
                assert all(len(digests) == 1 for digests in route.digests.values()), "A retry sent new bytes."
            if isinstance(portal, Cluster):
                portal.assert_each_phase_closed_once()
            assert_no_case_is_lost(portal)
            assert_nothing_is_left_behind(trial)
        print(f"\n{settings}: {len(trial.landed)} of {len(faults)} landed; the same model.", flush=True)
        assert len(trial.landed) > len(faults) / 2
        if len(landed := landed + trial.landed) >= wanted:
            break
    print_table(portal.kinds, landed)
    print(dict(Counter(fault.phase.name for fault in landed)))
    answered = sum(map(bool, portal.uploads.values()))
    print(f"{len(portal.uploads)} uploads, {answered} answered 201, {len(portal.cases())} cases.")
    print("Full disks were", "tmpfs." if host.has_disks else "a limit on file size.")


def test_without_a_quorum_a_run_waits_visibly_and_with_one_it_goes_on(portal, trial_of, undisturbed):
    expected = undisturbed(nodes=3)
    with trial_of(nodes=4, deadline_seconds=1) as trial:
        trial.plant(*(Fault(DEATH, expected.phases[0], node, "update", 0) for node in (2, 3)))
        trial.begin()

        def is_overdue():
            run = trial.shown()
            states = [trial.member(route)["state"] for route in trial.routes]
            waiting = (run["status"], states) == ("running", ["done", "done", "offline", "offline"])
            return waiting and datetime.fromisoformat(run["deadline"]) < datetime.now(UTC)

        wait_for(is_overdue, describe=trial.describe)
        trial.routes[2].node.restart()
        shown = trial.finish()
        assert trial.member(trial.routes[3])["state"] == "missed"
        assert portal.model(shown["model_version"]) == expected.model

        # Even a node that is shut out meanwhile drops the update that it never delivered.
        absent = trial.routes[3].node
        assert absent.files("outbox/*.update")
        portal.admin.post(f"hospitals/{absent.hospital}/revoke/").raise_for_status()
        absent.restart()
        absent.wait()
        assert "revoked" in absent.log and not absent.files("outbox/*")
