"""Cross-validation, several findings and 8-bit models, each against the plain runs that it is made of."""

from dataclasses import replace

import pytest
import torch
from torch.nn.functional import cosine_similarity

from federation.data.synthetic import write_synthetic_set
from federation.data.tasks import built_in_task
from federation.errors import ConferraError
from federation.models.bundle import WEIGHTS_FILE, load_bundle
from federation.node.samples import read_folder
from federation.plan import RunPlan
from federation.progress import no_progress
from federation.simulation import Simulation, share_out
from federation.strategies.catalogue import strategy_for
from federation.strategies.findings.joint import FindingsTrain
from federation.trials.scoring import mean_figures

PNEUMONIA = built_in_task("xray-pneumonia")
LABELS = ("mass", "effusion")
FINDINGS = built_in_task("xray-findings").model_copy(update={"labels": LABELS, "abnormal": LABELS})


@pytest.fixture
def train(feature_cache):
    def trained(task, samples, **settings):
        simulation = Simulation(RunPlan(task=task, architecture="edge", pixels=48, **settings), feature_cache)
        return simulation, simulation.train([samples])

    return trained


@pytest.fixture(scope="module")
def films(synthetic_folder, feature_cache):
    return read_folder(synthetic_folder(PNEUMONIA.name), PNEUMONIA, feature_cache, no_progress).samples


@pytest.fixture(scope="module")
def with_findings(tmp_path_factory, feature_cache):
    write_synthetic_set(FINDINGS, folder := tmp_path_factory.mktemp("findings") / "set", images=160, seed=1)
    return read_folder(folder, FINDINGS, feature_cache, no_progress).samples


def test_cross_validation_holds_out_each_fold_and_keeps_the_usual_model(train, films):
    settings = {"strategy": "fedavg", "rounds": 1, "batch_size": 128}
    validated = train(PNEUMONIA, films, cross_validate=True, **settings)[1]
    assert validated.weights.head.weight.equal(train(PNEUMONIA, films, **settings)[1].weights.head.weight)
    third_first = [replace(sample, fold=(sample.fold - 2) % 5) for sample in films]
    third = train(PNEUMONIA, third_first, **settings)[1].card.evidence
    assert validated.card.folds[2].loss == pytest.approx(third.loss)
    assert len({fold.loss for fold in validated.card.folds}) == 5


def test_a_trained_edge_model_is_stored_in_8_bits_without_loss(train, films, tmp_path):
    bundle = train(PNEUMONIA, films, strategy="fedavg", rounds=1)[1]
    bundle.save(tmp_path)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 2_000_000
    assert b'"I8"' in (tmp_path / WEIGHTS_FILE).read_bytes()
    loaded = load_bundle(tmp_path)[1].weights.backbone
    assert all(loaded[name].equal(tensor) for name, tensor in bundle.weights.backbone.items())


def test_each_finding_gets_the_head_of_its_own_two_label_task(train, with_findings, tmp_path):
    train(FINDINGS, with_findings)[1].save(tmp_path)
    bundle = load_bundle(tmp_path)[1]
    for index, label in enumerate(LABELS):
        alone = train(FINDINGS.finding_task(index), [each.as_finding(index) for each in with_findings])[1]
        # Only the calibration differs, since rare combinations share folds.
        likeness = [
            cosine_similarity(head.weight, alone.weights.head.weight)[1] for head in bundle.weights.heads
        ]
        assert likeness[index] > 0.999 > 0.9 > likeness[1 - index]
        assert bundle.card.findings[label].cohort == alone.card.cohort


def test_joint_training_moves_one_backbone_and_measures_on_the_fold_it_never_saw(
    feature_cache, with_findings
):
    plan = RunPlan(task=FINDINGS, architecture="edge", pixels=64, strategy="fedavg", rounds=1)
    simulation = Simulation(plan, feature_cache)
    bundle = simulation.train(share_out(with_findings, 3, None, 0))
    assert simulation.site([], bundle).backbone.cache_key is None
    assert all(card.evidence.patients < len(with_findings) / 3 for card in bundle.card.findings.values())
    assert mean_figures(simulation.test(bundle, with_findings))["auc"] > 0.8


def test_the_joint_loss_is_the_mean_cross_entropy_of_the_findings(with_findings):
    only_first = next(sample for sample in with_findings if sample.entry.findings == {0})
    logits = torch.tensor([[3.0, 3.0]]).log()
    loss = FindingsTrain.model_construct().task_loss(logits, [only_first])
    assert float(loss) == pytest.approx(-float(torch.tensor([0.75, 0.25]).log().mean()))


@pytest.mark.parametrize(
    ("strategy", "folds", "reason"),
    [("analytic", [1], "lack, effusion to learn"), ("knn", [1, 2], "held-out .* lacks, effusion")],
)
def test_a_rare_last_finding_stops_the_run_at_its_first_step(
    feature_cache, with_findings, strategy, folds, reason
):
    plan = RunPlan(task=FINDINGS, architecture="edge", strategy=strategy)
    samples = [each for each in with_findings if each.fold in folds or 1 not in each.entry.findings]
    run = strategy_for(plan)
    step = run.begin({})
    with pytest.raises(ConferraError, match=reason):
        run.advance(step, step.request.respond(Simulation(plan, feature_cache).site(samples)))


def test_a_label_that_a_later_fold_lacks_stops_cross_validation_before_any_training(feature_cache, films):
    plan = RunPlan(task=PNEUMONIA, architecture="edge", pixels=48, strategy="fedavg", cross_validate=True)
    samples = [each for each in films if each.fold != 1 or not each.entry.label]
    run = strategy_for(plan)
    step = run.begin({})
    site = step.request.view.of_site(Simulation(plan, feature_cache).site(samples))
    with pytest.raises(ConferraError, match="labelled pneumonia to hold some out"):
        run.advance(step, step.request.respond(site))
