"""Calling the PACS."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydicom import Dataset
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, Association
from pynetdicom.status import code_to_category

from federation.errors import ConferraError
from federation.node.pacs import settings
from federation.node.pacs.quiet import silence_libraries
from federation.node.pacs.settings import Purpose

VERIFICATION = UID("1.2.840.10008.1.1")
CONNECT_SECONDS, REPLY_SECONDS = 5, 60


class PacsDownError(ConferraError):
    """Nothing gets through for now."""


class NotStoredError(ConferraError):
    """The PACS can be reached, and did not take this object."""


def echo() -> str:
    """Call the PACS under each AE title that answers come from. Says what worked, or raises why not."""
    chosen = settings.load()
    titles = list(chosen.titles_for(Purpose.OPINION)) or ["CONFERRA"]
    for title in titles:
        with _association(title, VERIFICATION) as association:
            if association.send_c_echo().get("Status") != 0:
                raise PacsDownError(f"{chosen.answers_to} did not answer the C-ECHO from {title}.")
    return f"{chosen.answers_to} answered the C-ECHO from {', '.join(titles)}."


def store(title: str, dataset: Dataset) -> None:
    with _association(title, dataset.SOPClassUID) as association:
        status = association.send_c_store(dataset).get("Status")
    if status is None:
        raise NotStoredError("The PACS broke off the transfer.")
    if code_to_category(status) not in ("Success", "Warning"):
        raise NotStoredError(
            f"The PACS refused a {dataset.SOPClassUID.name} object with status {status:04X}."
        )


@contextmanager
def _association(title: str, sop_class: UID) -> Iterator[Association]:
    silence_libraries()
    chosen = settings.load()
    if (pacs := chosen.answers_to) is None:
        raise PacsDownError("No PACS is set. Run: conferra-node pacs answer-to TITLE HOST PORT")
    entity = AE(title)
    entity.connection_timeout = entity.acse_timeout = CONNECT_SECONDS
    entity.dimse_timeout = REPLY_SECONDS
    entity.add_requested_context(sop_class, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
    tls = (chosen.tls.context(as_server=False), pacs.host) if chosen.tls else None
    try:
        association = entity.associate(pacs.host, pacs.port, ae_title=pacs.title, tls_args=tls)
    except OSError as error:
        raise PacsDownError(f"{pacs} cannot be reached: {error}.") from error
    if association.is_rejected and (reply := association.acceptor.primitive):
        raise PacsDownError(f"{pacs} rejected the call from {title}: {reply.reason_str}.")
    if association.rejected_contexts:
        raise NotStoredError(f"{pacs} does not accept {sop_class.name}.")
    if not association.is_established:
        raise PacsDownError(f"{pacs} cannot be reached{', or its TLS does not match ours' * bool(tls)}.")
    try:
        yield association
    finally:
        association.release()
