"""The DICOM libraries log datasets, UIDs and queries, all of which identify patients."""

import logging
import warnings


def silence_libraries() -> None:
    for name in ("pynetdicom", "pydicom", "highdicom", "dicomweb_client", "urllib3"):
        logger = logging.getLogger(name)
        logger.propagate, logger.handlers = False, [logging.NullHandler()]
        warnings.filterwarnings("ignore", module=name)
