"""What an admin chooses for a run. Importing this does not load torch."""

from enum import StrEnum
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from federation.data.tasks import Task

#: No figure may describe fewer patients than this.
MIN_PATIENTS = 10
#: Nor may any part of a total, or of the difference between two totals, describe fewer than this.
MIN_CELL = 5
#: With two, each could take its own update from the total and have the other's.
LEAST_MASKED_HOSPITALS = 3


class StrategyName(StrEnum):
    ANALYTIC = "analytic"
    FEDAVG = "fedavg"
    FEDPROX = "fedprox"
    MEDIAN = "median"
    TRIMMED_MEAN = "trimmed-mean"
    KRUM = "krum"


PER_UPDATE_STRATEGIES = (StrategyName.MEDIAN, StrategyName.TRIMMED_MEAN, StrategyName.KRUM)


class ArchitectureName(StrEnum):
    DINOV2_S = "dinov2-s"
    RESNET18 = "resnet18"
    RESNET50 = "resnet50"
    DENSENET121 = "densenet121"
    MOBILENET = "mobilenet"
    VGG16 = "vgg16"
    INCEPTION = "inception"


class Recipe(BaseModel):
    """How to train. Everything from `rounds` on concerns gradient strategies only."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    strategy: StrategyName = Field(
        default=StrategyName.ANALYTIC, description="Analytic needs one round, however the hospitals differ."
    )
    architecture: ArchitectureName = ArchitectureName.DINOV2_S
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
    rounds: int = Field(default=5, ge=1, le=1000, description="The most gradient rounds to run.")
    patience: int | None = Field(
        default=None, ge=1, le=1000, description="Stop after this many rounds with no better held-out loss."
    )
    fraction: float = Field(
        default=1, gt=0, le=1, description="The share of hospitals that train in a round."
    )
    warm_start: bool = Field(default=True, description="Start from the analytic model.")
    local_epochs: int = Field(default=1, ge=1, le=100, description="Passes over a hospital's images a round.")
    batch_size: int = Field(default=16, ge=2, le=512, description="Images in each gradient step.")
    learning_rate: float | None = Field(
        default=None, gt=0, le=1, description="Adam's step size; each architecture has a default."
    )
    proximal_mu: float = Field(default=0.1, ge=0, le=1000, description="The weight of FedProx's penalty.")
    bad_share: float = Field(
        default=0.2, gt=0, lt=0.5, description="The share of hospitals that trimmed-mean and krum distrust."
    )
    seed: int = Field(default=0, ge=0, lt=2**31, description="Fixes the sampling and the order of batches.")

    @model_validator(mode="after")
    def _check_privacy(self) -> Self:
        if self.epsilon is not None and self.strategy not in (StrategyName.ANALYTIC, StrategyName.FEDAVG):
            raise ValueError("Differential privacy works with the strategies analytic and fedavg.")
        return self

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
        if self.strategy in PER_UPDATE_STRATEGIES:
            return f"The hub reads each hospital's training update, which {self.strategy} must compare."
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
    def last_round(self) -> int:
        return 1 if self.strategy is StrategyName.ANALYTIC else self.rounds


class RunPlan(Recipe):
    task: Task
    population: str = Field(
        default="",
        max_length=300,
        description="Whose images these are, in a sentence that every opinion repeats.",
    )
