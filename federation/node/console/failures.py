"""An error in words for the page."""

import logging
import traceback

from federation.errors import ConferraError
from federation.home import is_disk_full

logger = logging.getLogger(__name__)


def explained(error: Exception) -> str:
    if is_disk_full(error):
        return "The node's disk is full. Make room, then try again."
    if isinstance(error, ConferraError):
        return str(error)
    # A library's message may quote a file name or a cell, and with it a patient.
    place = "".join(traceback.format_tb(error.__traceback__))
    logger.error("The console hit an unexpected %s:\n%s", type(error).__name__, place)
    return "The node hit an unexpected error. Its log says where."
