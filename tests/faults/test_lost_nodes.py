"""A node that dies in mid-run for good. Each case waits out a deadline, so these need `--faults`."""

import pytest

from tests.faults.faults import DEATH, Fault

#: Ample for a living node on a busy machine.
DEADLINE_SECONDS = 45
FEDAVG = {"strategy": "fedavg", "rounds": 2}


@pytest.mark.parametrize(
    ("settings", "step", "stage", "its_images_all_count"),
    [
        ({}, "newcomers", "mask", False),
        ({}, "moments", "offer", False),
        ({}, "moments", "mask", False),
        ({}, "evaluate", "reveal", True),
        (FEDAVG, "train", "mask", False),
    ],
)
def test_the_others_finish_the_run(
    portal, trial_of, undisturbed, settings, step, stage, its_images_all_count
):
    complete = undisturbed(nodes=4, **settings)
    *_, phase = (each for each in complete.phases if (each.name, each.stage) == (step, stage))
    with trial_of(nodes=4, deadline_seconds=DEADLINE_SECONDS, **settings) as trial:
        trial.plant(Fault(DEATH, phase, 3, "update", 0))
        trial.begin()
        shown = trial.finish()
        states = [trial.member(route)["state"] for route in trial.routes]
    assert states == ["done", "done", "done", "missed"]
    model = portal.model(shown["model_version"])
    assert (model == complete.model) == its_images_all_count
    if step == "newcomers":
        assert model == undisturbed(nodes=3).model
