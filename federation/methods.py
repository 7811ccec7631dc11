"""The strategies and architectures by name, and what each strategy works with. No torch is loaded."""

from dataclasses import dataclass
from enum import StrEnum

from federation.data.tasks import TaskKind


class ArchitectureName(StrEnum):
    DINOV2_S = "dinov2-s"
    RESNET18 = "resnet18"
    RESNET50 = "resnet50"
    DENSENET121 = "densenet121"
    MOBILENET = "mobilenet"
    VGG16 = "vgg16"
    INCEPTION = "inception"
    EDGE = "edge"


class Reads(StrEnum):
    """What a model's head sees of an image. The gate always sees the backbone's features."""

    DEEP = "deep"
    EDGES = "edges"
    TEXTURE = "texture"
    NOTHING = "nothing"


class StrategyName(StrEnum):
    ANALYTIC = "analytic"
    FEDAVG = "fedavg"
    FEDPROX = "fedprox"
    FEDAVG_PLUS = "fedavg-plus"
    FEDMA = "fedma"
    HYBRID = "hybrid"
    FEDADAM = "fedadam"
    FEDYOGI = "fedyogi"
    SCAFFOLD = "scaffold"
    MOON = "moon"
    MEDIAN = "median"
    TRIMMED_MEAN = "trimmed-mean"
    KRUM = "krum"
    FEDBN = "fedbn"
    HFLM = "hflm"
    FEDPROTO = "fedproto"
    DISTILLATION = "distillation"
    KNN = "knn"
    SVM = "svm"
    SUBSPACE_DISCRIMINANT = "subspace-discriminant"
    ELM = "elm"
    LOGISTIC = "logistic"
    ATTENTION = "attention"
    DETECTOR = "detector"


_ONE_ANSWER = (TaskKind.ONE_LABEL, TaskKind.BOXES)
_ANY_KIND = tuple(TaskKind)
_ANY_ARCHITECTURE = tuple(ArchitectureName)
_WITH_BATCHNORM = tuple(
    name for name in ArchitectureName if name not in (ArchitectureName.DINOV2_S, ArchitectureName.VGG16)
)
_ROUNDS = ("rounds", "local_epochs", "batch_size", "learning_rate", "undersample")
_AVERAGING = (*_ROUNDS, "patience", "fraction", "evaluation_fraction", "warm_start", "fine_tune_epochs")
#: For strategies whose only large update is a change to the network.
_COMPRESSIBLE = (*_AVERAGING, "compress")


@dataclass(frozen=True)
class Method:
    summary: str
    #: The recipe's fields that only some strategies use.
    options: tuple[str, ...] = ()
    kinds: tuple[TaskKind, ...] = _ONE_ANSWER
    #: The first of each is the default.
    architectures: tuple[ArchitectureName, ...] = _ANY_ARCHITECTURE
    reads: tuple[Reads, ...] = (Reads.DEEP,)
    rounds: int = 5
    #: The hub must see each hospital's training update by itself.
    compares_updates: bool = False
    #: Each hospital ends with a model of its own.
    is_personal: bool = False


def _preferring(*first: ArchitectureName) -> tuple[ArchitectureName, ...]:
    return tuple(dict.fromkeys((*first, *_ANY_ARCHITECTURE)))


_MIXED = (*_ROUNDS, "local_architectures")
_RESNET_FIRST = _preferring(ArchitectureName.RESNET18)
_MATCHABLE = tuple(
    name for name in _RESNET_FIRST if name not in (ArchitectureName.DINOV2_S, ArchitectureName.EDGE)
)

METHODS = {
    StrategyName.ANALYTIC: Method(
        "One round of sums, however the hospitals differ.", ("augment", "fine_tune_epochs"), _ANY_KIND
    ),
    StrategyName.FEDAVG: Method("Averages fine-tuned networks.", _COMPRESSIBLE, _ANY_KIND),
    StrategyName.FEDPROX: Method(
        "Keeps each hospital near the global model.", (*_COMPRESSIBLE, "proximal_mu"), _ANY_KIND
    ),
    StrategyName.FEDAVG_PLUS: Method("Weights hospitals by their models' quality.", _COMPRESSIBLE),
    StrategyName.FEDMA: Method(
        "Matches neurons before averaging.", _AVERAGING, architectures=_MATCHABLE, compares_updates=True
    ),
    StrategyName.HYBRID: Method(
        "Mixes strategies by round or by group of hospitals.",
        (*_AVERAGING, "hybrid_of", "hybrid_by", "proximal_mu"),
        architectures=_RESNET_FIRST,
    ),
    StrategyName.FEDADAM: Method("Adam at the hub.", (*_COMPRESSIBLE, "server_learning_rate")),
    StrategyName.FEDYOGI: Method("Yogi at the hub.", (*_COMPRESSIBLE, "server_learning_rate")),
    StrategyName.SCAFFOLD: Method("Corrects each hospital's drift.", _AVERAGING),
    StrategyName.MOON: Method("Keeps features near the global model's.", (*_COMPRESSIBLE, "contrast_mu")),
    StrategyName.MEDIAN: Method("Withstands a few bad hospitals.", _COMPRESSIBLE, compares_updates=True),
    StrategyName.TRIMMED_MEAN: Method(
        "Drops each parameter's extremes.", (*_COMPRESSIBLE, "bad_share"), compares_updates=True
    ),
    StrategyName.KRUM: Method(
        "Keeps the updates that agree.", (*_COMPRESSIBLE, "bad_share"), compares_updates=True
    ),
    StrategyName.FEDBN: Method(
        "Each hospital keeps its own BatchNorm.", _ROUNDS, architectures=_WITH_BATCHNORM, is_personal=True
    ),
    StrategyName.HFLM: Method(
        "Each hospital has its own architecture, and learns what to transfer.",
        (*_MIXED, "centre"),
        architectures=_RESNET_FIRST,
        compares_updates=True,
        is_personal=True,
    ),
    StrategyName.FEDPROTO: Method(
        "Shares only a prototype of each label; no global model.",
        _MIXED,
        architectures=_RESNET_FIRST,
        is_personal=True,
    ),
    StrategyName.DISTILLATION: Method(
        "A global teacher and a student at each hospital.",
        _MIXED,
        architectures=_RESNET_FIRST,
        is_personal=True,
    ),
    StrategyName.KNN: Method(
        "Votes among the nearest centroids of several patients.",
        ("reads", "neighbours", "distance", "selected_features"),
        _ANY_KIND,
        reads=(Reads.EDGES, Reads.TEXTURE, Reads.DEEP),
    ),
    StrategyName.SVM: Method(
        "A multi-class SVM on fused and selected texture features.",
        ("kernel", "selected_features"),
        _ANY_KIND,
        reads=(Reads.TEXTURE,),
    ),
    StrategyName.SUBSPACE_DISCRIMINANT: Method(
        "An ensemble of discriminants on the SVM's features.",
        ("selected_features",),
        _ANY_KIND,
        reads=(Reads.TEXTURE,),
    ),
    StrategyName.ELM: Method(
        "A sparse Bayesian extreme learning machine on selected deep features.",
        ("selected_features",),
        _ANY_KIND,
    ),
    StrategyName.LOGISTIC: Method(
        "Clinical variables, joined with the image or alone.", ("reads",), reads=(Reads.DEEP, Reads.NOTHING)
    ),
    StrategyName.ATTENTION: Method(
        "Attention and an MLP, aligned to a consensus map.", (*_ROUNDS, "fraction", "alignment"), rounds=10
    ),
    StrategyName.DETECTOR: Method(
        "Draws boxes around lesions.",
        ("rounds", "local_epochs", "batch_size", "learning_rate", "fraction", "proximal_mu"),
        (TaskKind.BOXES,),
        rounds=40,
    ),
}

#: What `hybrid` can mix.
MIXABLE = (StrategyName.FEDAVG, StrategyName.FEDPROX, StrategyName.FEDMA, StrategyName.FEDAVG_PLUS)
