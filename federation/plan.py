"""What an admin chooses for a run. Importing this does not load torch."""

from enum import StrEnum
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from federation.data.splits import FOLDS
from federation.data.tasks import Task, TaskKind
from federation.methods import METHODS, MIXABLE, ArchitectureName, Method, Reads, StrategyName

#: No figure may describe fewer patients than this.
MIN_PATIENTS = 10
#: Nor may any part of a total, or of the difference between two totals, describe fewer than this.
MIN_CELL = 5
#: With two, each could take its own update from the total and have the other's.
LEAST_MASKED_HOSPITALS = 3
#: The side of a prepared picture.
INPUT_SIZE = 224
#: Settings whose defaults depend on the strategy.
FOLLOW_THE_STRATEGY = ("architecture", "reads", "rounds")


class HybridBy(StrEnum):
    ROUND = "round"
    GROUP = "group"


class Distance(StrEnum):
    EUCLIDEAN = "euclidean"
    COSINE = "cosine"


class Kernel(StrEnum):
    LINEAR = "linear"
    QUADRATIC = "quadratic"
    CUBIC = "cubic"


class Recipe(BaseModel):
    """How to train. `METHODS` says which strategies use the fields from `rounds` on."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    strategy: StrategyName = Field(
        default=StrategyName.ANALYTIC, description="How the hospitals' knowledge is combined."
    )
    architecture: ArchitectureName = Field(
        default=ArchitectureName.DINOV2_S, description="The pretrained network; each strategy has a default."
    )
    secure_aggregation: bool = Field(
        default=True, description="The hub reads only totals. Without it, every node's operator must consent."
    )
    epsilon: float | None = Field(
        default=None,
        ge=0.1,
        le=100,
        description="Differential privacy for each patient; smaller is stronger.",
    )
    delta: float = Field(
        default=1e-5, ge=1e-12, le=1e-3, description="The chance that epsilon does not hold."
    )
    pixels: int = Field(
        default=INPUT_SIZE,
        ge=32,
        le=INPUT_SIZE,
        description="The side of what the network sees. Fewer is faster and usually less accurate.",
    )
    cross_validate: bool = Field(
        default=False, description="Train five times, holding out each fold. Analytic always does."
    )
    seed: int = Field(default=0, ge=0, lt=2**31, description="Fixes the sampling and the order of batches.")

    rounds: int = Field(
        default=5, ge=1, le=1000, description="The most gradient rounds to run; each strategy has a default."
    )
    patience: int | None = Field(
        default=None, ge=1, le=1000, description="Stop after this many rounds with no better held-out loss."
    )
    fraction: float = Field(
        default=1, gt=0, le=1, description="The share of hospitals that train in a round."
    )
    evaluation_fraction: float = Field(
        default=1, gt=0, le=1, description="The share that evaluate a round. All evaluate the final model."
    )
    warm_start: bool = Field(default=True, description="Start from the analytic model.")
    local_epochs: int = Field(default=1, ge=1, le=100, description="Passes over a hospital's images a round.")
    batch_size: int = Field(default=16, ge=2, le=512, description="Images in each gradient step.")
    learning_rate: float | None = Field(
        default=None, gt=0, le=1, description="Adam's step size; each architecture has a default."
    )
    undersample: bool = Field(
        default=False, description="Balance the labels by leaving images out, not by weighting them."
    )
    compress: bool = Field(
        default=False, description="Round the changes to the weights, for about a fifth of a round's bytes."
    )
    proximal_mu: float = Field(default=0.1, ge=0, le=1000, description="The weight of FedProx's penalty.")
    bad_share: float = Field(
        default=0.2, gt=0, lt=0.5, description="The share of hospitals that trimmed-mean and krum distrust."
    )
    server_learning_rate: float | None = Field(
        default=None, gt=0, le=10, description="The hub's step size; by default it follows the nodes'."
    )
    contrast_mu: float = Field(default=1, ge=0, le=100, description="The weight of MOON's contrastive loss.")
    alignment: float = Field(
        default=0.1,
        ge=0,
        le=100,
        description="The weight of the loss that aligns attention to the consensus.",
    )
    hybrid_of: tuple[StrategyName, ...] = Field(
        default=(StrategyName.FEDPROX, StrategyName.FEDMA, StrategyName.FEDAVG_PLUS),
        min_length=2,
        max_length=len(MIXABLE),
        description=f"The strategies to mix, among {', '.join(MIXABLE)}.",
    )
    hybrid_by: HybridBy = Field(
        default=HybridBy.ROUND, description="Take turns by round, or give each to a group of hospitals."
    )
    local_architectures: tuple[ArchitectureName, ...] = Field(
        default=(ArchitectureName.VGG16,),
        min_length=1,
        max_length=len(ArchitectureName),
        description="The hospitals' own networks, dealt to them in turn.",
    )
    centre: int | None = Field(
        default=None, ge=0, description="The id of the hospital that aggregates; by default the largest."
    )
    fine_tune_epochs: int = Field(
        default=0, ge=0, le=100, description="Also give each hospital a copy, fine-tuned for this long."
    )
    augment: bool = Field(
        default=False,
        description="Also learn from a cropped, perhaps mirrored view of each image. Takes twice as long.",
    )
    reads: Reads = Field(
        default=Reads.DEEP, description="What the classifier sees of an image; each strategy has a default."
    )
    neighbours: int = Field(default=5, ge=1, le=100, description="The centroids that vote.")
    distance: Distance = Field(default=Distance.EUCLIDEAN, description="How nearness is measured.")
    kernel: Kernel = Field(default=Kernel.LINEAR, description="The degree of the SVM's boundary.")
    selected_features: int | None = Field(
        default=None, ge=2, le=256, description="How many features to keep; each strategy has a default."
    )

    @model_validator(mode="before")
    @classmethod
    def _fill_in_defaults(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or fields.get("strategy") not in list(StrategyName):
            return fields
        method = METHODS[fields["strategy"]]
        defaults = method.architectures[0], method.reads[0], method.rounds
        return dict(zip(FOLLOW_THE_STRATEGY, defaults, strict=True)) | fields

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.epsilon is not None:
            if self.strategy not in (StrategyName.ANALYTIC, StrategyName.FEDAVG):
                raise ValueError("Differential privacy works with the strategies analytic and fedavg.")
            if self.is_augmented:
                raise ValueError("Differential privacy rules out augment.")
            if self.cross_validate or self.fine_tune_epochs or self.architecture is ArchitectureName.EDGE:
                raise ValueError(
                    "Differential privacy rules out cross_validate, fine_tune_epochs and the edge network."
                )
            if self.compress:
                raise ValueError("Differential privacy rules out compress: it trains only the last layer.")
        if self.strategy is StrategyName.HYBRID and not set(self.hybrid_of) <= set(MIXABLE):
            raise ValueError(f"A hybrid can mix {', '.join(MIXABLE)}.")
        for name in self.strategies:
            if self.architecture not in (allowed := METHODS[name].architectures):
                raise ValueError(f"{name} works with the architectures {', '.join(allowed)}.")
        if self.reads not in self.method.reads:
            raise ValueError(f"{self.strategy} reads {' or '.join(self.method.reads)}.")
        if self.fine_tune_epochs and "fine_tune_epochs" not in self.method.options:
            raise ValueError(f"A model of {self.strategy} cannot be fine-tuned at the hospitals.")
        if self.cross_validate and self.is_personal:
            raise ValueError("Runs that give hospitals models of their own cannot be cross-validated.")
        if ArchitectureName.INCEPTION in self.architectures and self.pixels < 75:
            raise ValueError("inception needs at least 75 pixels.")
        return self

    @property
    def method(self) -> Method:
        return METHODS[self.strategy]

    @property
    def strategies(self) -> tuple[StrategyName, ...]:
        return self.hybrid_of if self.strategy is StrategyName.HYBRID else (self.strategy,)

    @property
    def architectures(self) -> tuple[ArchitectureName, ...]:
        """Those whose pretrained weights the run needs."""
        local = self.local_architectures if "local_architectures" in self.method.options else ()
        return tuple(dict.fromkeys((self.architecture, *local)))

    @property
    def uses_variables(self) -> bool:
        return self.strategy is StrategyName.LOGISTIC

    @property
    def is_compressed(self) -> bool:
        return self.compress and "compress" in self.method.options

    @property
    def is_augmented(self) -> bool:
        return self.augment and "augment" in self.method.options

    @property
    def is_personal(self) -> bool:
        return self.method.is_personal or self.fine_tune_epochs > 0

    def among(self, hospitals: int) -> Self:
        """As it can be carried out by this many hospitals."""
        masked = self.secure_aggregation and hospitals >= LEAST_MASKED_HOSPITALS
        return self.model_copy(update={"secure_aggregation": masked})

    def least_quorum(self) -> int:
        return LEAST_MASKED_HOSPITALS if self.secure_aggregation else 1

    @property
    def why_unmasked(self) -> str:
        """Empty if the hub reads nothing but totals."""
        if not self.secure_aggregation:
            return "The hub reads each hospital's update: masking is off, or there are under three hospitals."
        if self.strategy is StrategyName.HFLM:
            return "The hub and the aggregating hospital read each hospital's own model."
        for name in self.strategies:
            if METHODS[name].compares_updates:
                return f"The hub reads each hospital's training update, which {name} must compare."
        if self.is_personal:
            return "The hub reads each hospital's own model, to give that hospital's clinicians its opinions."
        return ""

    @property
    def privacy(self) -> str:
        masks = (
            self.why_unmasked or "Secure aggregation: the hub reads only the total of the hospitals' updates."
        )
        if self.epsilon is None:
            return f"{masks} No differential privacy."
        return (
            f"{masks} Differential privacy for each patient: epsilon {self.epsilon:g}, delta {self.delta:g}."
        )

    @property
    def repeats_for_each_fold(self) -> bool:
        return self.cross_validate and self.strategy is not StrategyName.ANALYTIC

    @property
    def rounds_a_pass(self) -> int:
        return self.rounds if "rounds" in self.method.options else 1

    @property
    def last_round(self) -> int:
        return self.rounds_a_pass * (FOLDS if self.repeats_for_each_fold else 1)


class RunPlan(Recipe):
    task: Task
    population: str = Field(
        default="",
        max_length=300,
        description="Whose images these are, in a sentence that every opinion repeats.",
    )

    @model_validator(mode="after")
    def _check_task(self) -> Self:
        if self.task.kind not in self.method.kinds:
            able = [name for name, method in METHODS.items() if self.task.kind in method.kinds]
            raise ValueError(
                f"{self.strategy} cannot train a {self.task.kind} task. These can: {', '.join(able)}."
            )
        if self.uses_variables and not self.task.variables:
            raise ValueError(f"{self.strategy} needs a task with clinical variables.")
        has_rounds = "rounds" in self.method.options
        extras = {
            "epsilon": self.epsilon is not None,
            "cross_validate": self.repeats_for_each_fold,
            "fine_tune_epochs": self.is_personal,
            "undersample": self.undersample,
            "compress": self.is_compressed,
            "patience": has_rounds and self.patience is not None,
            "evaluation_fraction": has_rounds and self.evaluation_fraction < 1,
            "turning warm_start off": has_rounds and not self.warm_start,
        }
        if self.task.kind is TaskKind.SEVERAL_LABELS and any(extras.values()):
            chosen = [name for name, is_chosen in extras.items() if is_chosen]
            raise ValueError(f"A several-labels task rules out {' and '.join(chosen)}.")
        return self
