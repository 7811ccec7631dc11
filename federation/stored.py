"""Reading a JSON file that has a format version."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from federation.errors import ConferraError

Stored = TypeVar("Stored", bound=BaseModel)


def read_stored(kind: type[Stored], file: Path, remedy: str = "") -> Stored | None:
    """None if there is no such file."""
    try:
        return kind.model_validate_json(file.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError as error:
        message = f"{file} is damaged, or was written by a newer Conferra. {remedy}"
        raise ConferraError(message.rstrip()) from error
