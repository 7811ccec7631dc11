"""What a plan may make a node send. The operator is shown this, and the node sends nothing else."""

from enum import Enum
from typing import NamedTuple

from federation.data.tasks import TaskKind
from federation.methods import Reads, StrategyName
from federation.plan import HybridBy, RunPlan


class Words(NamedTuple):
    what: str
    detail: str
    when: str
    phases: str


_AT_TIMES, _EACH_ROUND = "a few times", "each round"


class Outflow(Words, Enum):
    ROLL_CALL = (
        "Numbers of patients",
        "By label and fold, and how many have changed since earlier runs. They keep small groups out.",
        "at the start, and when hospitals come or go",
        "newcomers releases",
    )
    COUNTS = (
        "Counts",
        "Images with each finding, or patients in each fold.",
        _AT_TIMES,
        "count-findings count-patients",
    )
    CENSUS = (
        "Counts and sums of features",
        "Images by label and fold, patients, and each image feature's sum and sum of squares.",
        "before and after training",
        "census",
    )
    MOMENTS = (
        "Sums of products of features",
        "Whoever keeps these and holds an image can test whether it is among those summed.",
        "once for each model fitted",
        "moments products",
    )
    WEIGHTS = (
        "Changes to the network's weights",
        "From training on your images, with the number of images and any state that the method shares.",
        _EACH_ROUND,
        "train proximal-train quality-train group-train last-layer-train controlled-train contrastive-train "
        "findings-train fedbn-train distil train-attention train-detector",
    )
    OWN_WEIGHTS = (
        "Weights trained on your images",
        "The hub compares them with the other hospitals', so they cannot be masked.",
        "each round, or each layer of a round",
        "stage-train median-train trimmed-train krum-train",
    )
    TRANSFER = (
        "Your own network's weights",
        "The hub passes them to the aggregating hospital. If that is you, you also send the shared network.",
        _EACH_ROUND,
        "hflm-local hflm-global",
    )
    OWN_MODEL = (
        "Your own finished model",
        "Its weights, its features' means and deviations, and its card with counts and held-out histograms.",
        "once, at the end",
        "hand-in",
    )
    PROTOTYPES = (
        "Sums of features by label",
        "One prototype for each label, with its number of images.",
        _EACH_ROUND,
        "first-prototypes prototypes",
    )
    CLUSTERS = (
        "Counts and sums by cluster",
        "The patients near each centroid, and the sum of their features.",
        "each step of the fit",
        "members centroids",
    )
    RELEVANCE = (
        "Statistics for choosing features",
        "A weight for each feature, or a histogram of its values by label.",
        "once for each model fitted",
        "nca histograms",
    )
    VARIABLES = (
        "Counts and sums of clinical variables",
        "How many patients have each value, and the sums of numbers such as age.",
        "twice",
        "variables",
    )
    SLOPES = (
        "Gradients and losses of the classifier",
        "First and second derivatives, summed over your images.",
        "each step of the fit",
        "slopes lengths",
    )
    CALIBRATION = (
        "Losses for calibration",
        "Losses and their derivatives, summed over held-out patients.",
        _AT_TIMES,
        "temperature matrix",
    )
    EVALUATION = (
        "Results on held-out patients",
        "Losses, right and wrong calls, and histograms of scores; at the end also by group, such as age.",
        "after each round, and at the end",
        "evaluate sampled-evaluate evaluate-own watch-attention watch-detector",
    )
    BOXES = (
        "Counts of boxes",
        "How many were found, missed and wrong on held-out patients, by score.",
        "once, at the end",
        "match-boxes",
    )
    COMPARISON = (
        "Comparisons with earlier models",
        "Histograms and rank sums of held-out scores, and whether your patients have changed.",
        "at the end, if there are earlier models",
        "compare-overlap compare-ranks compare-pairs",
    )
    NOISY_SURVEY = (
        "Noisy counts and sums of features",
        "Patients by label, and the features' means and deviations.",
        _AT_TIMES,
        "private-count private-locate",
    )
    NOISY_MOMENTS = (
        "Noisy sums of products of features",
        "In a public random subspace.",
        "once",
        "private-moments",
    )
    NOISY_WEIGHTS = (
        "Noisy changes to the last layer",
        "From clipped gradients.",
        _EACH_ROUND,
        "private-train",
    )
    NOISY_EVALUATION = (
        "Noisy results on held-out patients",
        "Losses, and coarse counts of scores and calls.",
        "twice, at the end",
        "private-temperature private-evaluate",
    )


OUTFLOW_OF = {phase: outflow for outflow in Outflow for phase in outflow.phases.split()}
_NEVER_MASKED = (Outflow.OWN_WEIGHTS, Outflow.TRANSFER, Outflow.OWN_MODEL)

_ASSESSMENT = "census temperature matrix evaluate compare-overlap compare-ranks compare-pairs"
_OWN_PHASES = {
    StrategyName.ANALYTIC: "moments",
    StrategyName.FEDAVG: "train",
    StrategyName.FEDPROX: "proximal-train",
    StrategyName.FEDAVG_PLUS: "quality-train",
    StrategyName.FEDMA: "stage-train last-layer-train",
    StrategyName.FEDADAM: "train",
    StrategyName.FEDYOGI: "train",
    StrategyName.SCAFFOLD: "controlled-train",
    StrategyName.MOON: "contrastive-train",
    StrategyName.MEDIAN: "median-train",
    StrategyName.TRIMMED_MEAN: "trimmed-train",
    StrategyName.KRUM: "krum-train",
    StrategyName.FEDBN: "fedbn-train",
    StrategyName.HFLM: "moments hflm-local hflm-global",
    StrategyName.FEDPROTO: "census first-prototypes prototypes evaluate-own",
    StrategyName.DISTILLATION: "moments distil",
    StrategyName.KNN: "members centroids",
    StrategyName.SVM: "products nca slopes lengths",
    StrategyName.SUBSPACE_DISCRIMINANT: "products nca",
    StrategyName.ELM: "histograms products slopes lengths",
    StrategyName.LOGISTIC: "variables slopes lengths",
    StrategyName.ATTENTION: "count-patients train-attention watch-attention",
    StrategyName.DETECTOR: "count-patients train-detector watch-detector match-boxes",
}


def phases_of(plan: RunPlan) -> set[str]:
    if plan.epsilon is not None:
        fit = "private-moments" if plan.strategy is StrategyName.ANALYTIC else "private-train"
        return {*Outflow.NOISY_SURVEY.phases.split(), fit, *Outflow.NOISY_EVALUATION.phases.split()}
    strategy, has_findings = plan.strategy, plan.task.kind is TaskKind.SEVERAL_LABELS
    averages = "warm_start" in plan.method.options or strategy is StrategyName.FEDBN
    own = " ".join(_OWN_PHASES[name] for name in plan.strategies)
    applies = [
        ("findings-train" if has_findings and averages else own, True),
        (Outflow.ROLL_CALL.phases, plan.secure_aggregation),
        (_ASSESSMENT, strategy is not StrategyName.FEDPROTO),
        ("count-findings", has_findings),
        ("moments", averages and plan.warm_start),
        ("moments", strategy is StrategyName.LOGISTIC and plan.reads is not Reads.NOTHING),
        ("products nca", strategy is StrategyName.KNN and plan.reads is Reads.TEXTURE),
        ("sampled-evaluate", plan.evaluation_fraction < 1),
        ("group-train", strategy is StrategyName.HYBRID and plan.hybrid_by is HybridBy.GROUP),
        ("hand-in", plan.is_personal),
    ]
    return {phase for phases, does in applies if does for phase in phases.split()}


def is_readable(plan: RunPlan, outflow: Outflow) -> bool:
    """Whether the hub reads this hospital's own, and not only the total."""
    return not plan.secure_aggregation or outflow in _NEVER_MASKED
