"""The DICOM libraries log datasets, UIDs and queries, all of which identify patients."""

import logging
import traceback
import warnings


def silence_libraries() -> None:
    for name in ("pynetdicom", "pydicom", "highdicom", "dicomweb_client", "urllib3"):
        logger = logging.getLogger(name)
        logger.propagate, logger.handlers = False, [logging.NullHandler()]
        warnings.filterwarnings("ignore", module=name)


def without_its_words(error: BaseException) -> str:
    """The type and the place of an unexpected error. Its message might quote a header."""
    return f"{type(error).__name__}, raised here:\n{''.join(traceback.format_tb(error.__traceback__))}"
