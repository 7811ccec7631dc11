"""The headline figures of an evaluation. Importing this does not load torch."""

from pydantic import BaseModel, ConfigDict, Field


class Figures(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    loss: float = Field(ge=0)
    accuracy: float = Field(ge=0, le=1)
    #: None when the images all have one label.
    auc: float | None = Field(default=None, ge=0, le=1)
