"""What a model says about one image. Importing this does not load torch."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict


class Status(StrEnum):
    OPINION = "opinion"
    UNCERTAIN = "uncertain"
    DECLINED = "declined"
    UNREADABLE = "unreadable"


class Opinion(BaseModel):
    model_config = ConfigDict(frozen=True)

    status: Status
    #: Why there is no verdict; None when there is one.
    reason: str | None = None
    label: str | None = None
    #: The verdict in a clinician's words.
    statement: str | None = None
    probabilities: dict[str, float] | None = None
    #: The labels that cannot be ruled out, likeliest first.
    labels_in_play: list[str] | None = None
    #: The probability of all abnormal labels together.
    abnormal_probability: float | None = None
    #: The image is unlike the training images, so the probabilities may be far off.
    unfamiliar: bool = False

    @property
    def explained_label(self) -> str | None:
        """The label that overlays show unless another is asked for."""
        return self.label or (self.labels_in_play[0] if self.labels_in_play else None)
