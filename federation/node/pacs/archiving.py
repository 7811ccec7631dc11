"""Handing an image from a PACS to the node's archive."""

import errno

from federation.errors import UnreadableImageError
from federation.node.archive.intake import take_in
from federation.node.archive.records import Outcome, SourceKind
from federation.node.archive.store import open_archive
from federation.node.archive.tasks import known_task
from federation.node.state import NodeState


def archive_image(task: str, data: bytes, sender: str) -> None:
    """A withdrawn patient's image is dropped in silence: a refusal would only be sent again."""
    NodeState.load().check_serves(task)
    archive = open_archive()
    receipt = take_in(archive, known_task(archive, task), data, SourceKind.DICOM, sender)
    if receipt.outcome is Outcome.DISK_FULL:
        raise OSError(errno.ENOSPC, receipt.reason)
    if receipt.outcome is Outcome.REFUSED:
        raise UnreadableImageError(receipt.reason)
