import errno
import io
import logging
import warnings

import pytest
from django.test import Client

from portal.accounts import passwords
from portal.web.logs import DiscreetFormatter

# Built here, since the log does show the lines of source that an error passed through.
PATIENT = "Roe" + "^Jane"


@pytest.fixture
def log(monkeypatch):
    """What the configured handler writes."""
    handler = next(each for each in logging.root.handlers if isinstance(each.formatter, DiscreetFormatter))
    monkeypatch.setattr(handler, "stream", io.StringIO())
    return handler.stream


def test_a_server_error_names_its_route_and_place_but_no_value(db, log, monkeypatch):
    def fail(self, uidb64):
        try:
            raise OSError(errno.EACCES, PATIENT, PATIENT)
        except OSError as error:
            raise ValueError(PATIENT) from error

    monkeypatch.setattr(passwords.UseLink, "get_user", fail)
    Client(raise_request_exception=False).get("/password/MQ/secret-link/", {"search": PATIENT})
    for wanted in ("500 at /password/<uidb64>/<token>/", "ValueError", "Permission denied", "in fail"):
        assert wanted in log.getvalue()
    assert "Roe" not in log.getvalue() and "secret-link" not in log.getvalue()


def test_what_libraries_say_is_logged_without_its_values(log):
    library = logging.getLogger("library")
    library.warning("Bad value %s", PATIENT)
    library.error(f"Bad value {PATIENT}")
    logging.getLogger("py.warnings").warning(warnings.formatwarning(PATIENT, UserWarning, "reader.py", 7))
    assert len(log.getvalue().splitlines()) == 3
    assert "Bad value %s" in log.getvalue() and "reader.py:7: UserWarning" in log.getvalue()
    assert "Roe" not in log.getvalue()
