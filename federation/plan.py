"""What an admin chooses for a run. Importing this does not load torch."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field

from federation.data.tasks import Task

#: No figure may describe fewer patients than this.
MIN_PATIENTS = 10


class StrategyName(StrEnum):
    ANALYTIC = "analytic"
    FEDAVG = "fedavg"
    FEDPROX = "fedprox"


class ArchitectureName(StrEnum):
    DINOV2_S = "dinov2-s"
    RESNET18 = "resnet18"
    RESNET50 = "resnet50"
    DENSENET121 = "densenet121"
    MOBILENET = "mobilenet"
    VGG16 = "vgg16"
    INCEPTION = "inception"


class Recipe(BaseModel):
    """How to train. Everything after `architecture` concerns gradient strategies only."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    strategy: StrategyName = Field(
        default=StrategyName.ANALYTIC, description="Analytic needs one round, however the hospitals differ."
    )
    architecture: ArchitectureName = ArchitectureName.DINOV2_S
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
    seed: int = Field(default=0, ge=0, lt=2**31, description="Fixes the sampling and the order of batches.")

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
