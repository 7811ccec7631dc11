import pytest

from federation.models.opinion import Opinion, Status
from federation.models.rulings import of_all_findings


def finding(probability, label=None):
    status = Status.OPINION if label else Status.UNCERTAIN
    return Opinion(status=status, label=label, abnormal_probability=probability)


@pytest.mark.parametrize(
    ("mass", "effusion", "label", "words"),
    [
        (finding(0.95, "mass"), finding(0.99, "effusion"), "effusion", "Suggests effusion, mass."),
        (finding(0.95, "mass"), finding(0.4), "mass", "Suggests mass. Not ruled out: effusion."),
        (finding(0.01, "no mass"), finding(0.04), None, "Too close to call. Not ruled out: effusion."),
        (
            finding(0.01, "no mass"),
            finding(0.02, "no effusion"),
            "no finding",
            "No sign of mass, effusion; nothing else was assessed.",
        ),
    ],
)
def test_an_all_clear_needs_every_finding_ruled_out(mass, effusion, label, words):
    opinion = of_all_findings({"mass": mass, "effusion": effusion})
    assert (opinion.label, opinion.statement or opinion.reason) == (label, words)
    assert opinion.status is (Status.OPINION if label else Status.UNCERTAIN)
    assert opinion.explained_label in ("mass", "effusion")
