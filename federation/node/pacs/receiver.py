"""The C-STORE receiver. It reports success only for what is safely on disk, or is of no use to us."""

import logging
import shutil
import threading
from enum import IntEnum
from ipaddress import ip_address, ip_network

from pydicom import Dataset
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.events import Event

from federation.errors import ConferraError, UnreadableImageError
from federation.home import home, is_disk_full
from federation.imaging.dicom_decoding import READABLE_SYNTAXES
from federation.node.pacs import journal
from federation.node.pacs.archiving import archive_image
from federation.node.pacs.headers import header_of
from federation.node.pacs.journal import Topic
from federation.node.pacs.listener import SILENCE_SECONDS, Allowance, Listener
from federation.node.pacs.quiet import silence_libraries, without_its_words
from federation.node.pacs.sending import VERIFICATION
from federation.node.pacs.settings import Purpose, Settings
from federation.node.pacs.spool import SeriesTooLongError, Spool
from federation.reports.dicom_study import study_in_header

logger = logging.getLogger(__name__)

MOST_ASSOCIATIONS = 8
#: Left free, so that what was accepted can still be answered.
RESERVED_BYTES = 200 * 2**20
# The reasons for rejecting an association, from PS3.8 table 9-21.
_UNKNOWN_CALLER, _UNKNOWN_CALLED = 3, 7


class Code(IntEnum):
    """PS3.4 table B.2-1, and PS3.7 annex C."""

    SUCCESS = 0x0000
    PROCESSING_FAILURE = 0x0110
    NOT_AUTHORISED = 0x0124
    OUT_OF_RESOURCES = 0xA700
    DOES_NOT_MATCH_CLASS = 0xA900
    CANNOT_UNDERSTAND = 0xC000


class Receiver:
    def __init__(self, spool: Spool) -> None:
        self._spool, self._settings = spool, Settings()
        self._listener: Listener | None = None
        self._state = self._last_refusal = ""

    def follow(self, chosen: Settings) -> None:
        """Titles and senders count from the next image. Only a new address or TLS needs a new socket."""
        before, self._settings = self._settings, chosen
        is_moved = (before.address, before.port, before.tls) != (chosen.address, chosen.port, chosen.tls)
        if chosen.missing or is_moved:
            self.stop()
        state = f"Listening on {chosen.address}, port {chosen.port}{', with TLS' * bool(chosen.tls)}."
        try:
            if chosen.missing:
                state = f"Off. {chosen.missing}"
            elif self._listener is None:
                self._listener = self._listen(chosen)
        except ConferraError as error:
            state = f"Off. {error}"
        except OSError as error:
            state = f"Off. Port {chosen.port} of {chosen.address} cannot be used: {error.strerror}."
        if state != self._state:
            if self._state or not chosen.missing:
                logger.info("DICOM receiver: %s", state)
            journal.note(Topic.RECEIVER, state)
            self._state = state

    def stop(self) -> None:
        if listener := self._listener:
            self._listener = None
            listener.shutdown()

    def _listen(self, chosen: Settings) -> Listener:
        silence_libraries()
        entity = AE()
        entity.maximum_associations, entity.network_timeout = MOST_ASSOCIATIONS, SILENCE_SECONDS
        entity.maximum_pdu_size = 2**17
        entity.add_supported_context(VERIFICATION)
        # A PACS that sends a whole study gives up on it if one kind of object is refused.
        for context in AllStoragePresentationContexts:
            entity.add_supported_context(str(context.abstract_syntax), list(READABLE_SYNTAXES))
        listener = entity.make_server(
            (chosen.address, chosen.port),
            ssl_context=chosen.tls.context(as_server=True) if chosen.tls else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, self._on_open), (evt.EVT_REQUESTED, self._on_request)],
            server_class=Listener,
        )
        assert isinstance(listener, Listener)
        listener.may_connect, listener.on_refusal = self._may_connect, self._refused
        threading.Thread(target=listener.serve_forever, args=[0.1], name="receiver", daemon=True).start()
        return listener

    def _may_connect(self, address: str) -> bool:
        if any(ip_address(address) in ip_network(sender.address) for sender in self._settings.senders):
            return True
        self._refused(f"No sender is allowed at {address}.")
        return False

    def _on_open(self, event: Event) -> None:
        # Otherwise a sender that keeps its association open would keep the node from stopping.
        event.assoc.dul.daemon = True
        event.assoc.bind(evt.EVT_C_STORE, self._on_store, [Allowance(event.assoc, self._refused)])

    def _on_request(self, event: Event) -> None:
        if refusal := self._why_not(event):
            event.assoc.acse.send_reject(1, 1, refusal[0])
            self._refused(refusal[1])
            event.assoc.kill()

    def _why_not(self, event: Event) -> tuple[int, str] | None:
        caller, called = _titles(event)
        address = event.assoc.requestor.address
        if not any(sender.is_calling(caller, address) for sender in self._settings.senders):
            return _UNKNOWN_CALLER, f"{caller!r} at {address} is not an allowed sender."
        if called not in self._settings.inboxes:
            return _UNKNOWN_CALLED, f"{caller!r} called {called!r}, which is not an AE title of this node."
        return None

    def _on_store(self, event: Event, allowance: Allowance) -> Dataset:
        allowance.renew()
        try:
            code, reason = self._store(event)
        except UnreadableImageError as error:
            code, reason = Code.CANNOT_UNDERSTAND, str(error)
        except SeriesTooLongError as error:
            code, reason = Code.OUT_OF_RESOURCES, str(error)
        except Exception as error:
            if is_disk_full(error):
                code, reason = Code.OUT_OF_RESOURCES, "The node's disk is full."
            elif isinstance(error, ConferraError):
                code, reason = Code.PROCESSING_FAILURE, str(error)
            else:
                logger.error("Storing an image failed. %s", without_its_words(error))
                code, reason = Code.PROCESSING_FAILURE, "The node hit an unexpected error."
        response = Dataset()
        response.Status = int(code)
        if reason:
            response.ErrorComment = reason.encode("ascii", "replace").decode()[:64]
            self._refused(f"An image from {_titles(event)[0]!r}: {reason}")
        return response

    def _store(self, event: Event) -> tuple[Code, str]:
        if refusal := self._why_not(event):
            return Code.NOT_AUTHORISED, refusal[1]
        caller, called = _titles(event)
        inbox, header = self._settings.inboxes[called], header_of(data := event.encoded_dataset())
        if not header.is_patient_image:
            return Code.SUCCESS, ""
        if shutil.disk_usage(home()).free < RESERVED_BYTES + len(data):
            return Code.OUT_OF_RESOURCES, "The node's disk is nearly full."
        if inbox.purpose is Purpose.ARCHIVE:
            archive_image(inbox.task, data, caller)
        else:
            try:
                study_in_header(data)
            except ConferraError:
                return Code.DOES_NOT_MATCH_CLASS, "It lacks a valid study, series or instance UID."
            self._spool.put(called, inbox.task, header, data)
        journal.note(Topic.RECEIVED, f"From {caller} to {called}.")
        return Code.SUCCESS, ""

    def _refused(self, reason: str) -> None:
        # A sender repeats itself, for each slice or every few seconds.
        if reason != self._last_refusal:
            logger.warning("DICOM receiver: %s", reason)
        self._last_refusal = reason
        journal.note(Topic.REFUSED, reason)


def _titles(event: Event) -> tuple[str, str]:
    """The caller's, and the one that it called."""
    request = event.assoc.requestor.primitive
    assert request is not None
    return request.calling_ae_title, request.called_ae_title
