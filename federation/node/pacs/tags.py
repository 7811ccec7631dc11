"""What an answer takes from the header of an image that has been read."""

from contextlib import suppress
from io import BytesIO

from federation.data.variables import Values
from federation.errors import ConferraError
from federation.imaging.dicom_parsing import parse
from federation.imaging.dicom_tags import FrameTags
from federation.node.dicom_variables import tagged_cells
from federation.plan import RunPlan
from federation.reports.values import asked_by, checked


def tagged_values(data: bytes, plan: RunPlan) -> Values:
    """Read as in training. A value that makes no sense is missing, and the report says so."""
    cells = tagged_cells(BytesIO(data), surely_dicom=True) if plan.uses_variables else {}
    given: dict[str, float | str] = {}
    for name in cells.keys() & {variable.name for variable in asked_by(plan)}:
        with suppress(ConferraError):
            given |= checked(plan, {name: cells[name]})
    return given


def instance_number(data: bytes) -> int | None:
    numbers = FrameTags(parse(data), 0).numbers("InstanceNumber")
    return int(numbers[0]) if numbers else None
