"""The stored form of a scan. It is built from the scan alone, so nothing else in the file can reach it."""

import numpy as np
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load, save

from federation.errors import UnreadableImageError
from federation.imaging.scan import Facts, Scan, Window

FORMAT_VERSION = 1


class _Description(BaseModel):
    window: Window
    inverted: bool
    facts: Facts


def dump_scan(scan: Scan) -> bytes:
    description = _Description(window=scan.window, inverted=scan.inverted, facts=scan.facts)
    # Version and description are tensors because safetensors reads metadata only from a path.
    return save(
        {
            "version": np.array([FORMAT_VERSION], np.int32),
            "description": np.frombuffer(description.model_dump_json().encode(), np.uint8),
            "pixels": np.ascontiguousarray(scan.pixels),
        }
    )


def load_scan(data: bytes) -> Scan:
    try:
        tensors = load(data)
        if (version := tensors["version"].item()) != FORMAT_VERSION:
            raise UnreadableImageError(
                f"The stored image has format {version}, but this version of Conferra reads {FORMAT_VERSION}."
            )
        description = _Description.model_validate_json(tensors["description"].tobytes())
        return Scan(tensors["pixels"], description.window, description.inverted, description.facts)
    except (SafetensorError, ValidationError, KeyError, ValueError) as error:
        raise UnreadableImageError("The stored image is damaged.") from error
