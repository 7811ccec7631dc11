"""The socket that senders call, and the limits that hold before a word of DICOM is read."""

import socket
import socketserver
from collections.abc import Callable
from typing import Any

from pynetdicom import Association
from pynetdicom.transport import ThreadedAssociationServer

from federation.imaging.limits import MAX_FILE_BYTES

SILENCE_SECONDS = 60


class Listener(ThreadedAssociationServer):
    daemon_threads = True
    socket: socket.socket
    may_connect: Callable[[str], bool]
    on_refusal: Callable[[str], None]

    def get_request(self) -> Any:
        # pynetdicom would shake hands here, where one silent caller holds up all others.
        return self.socket.accept()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self.may_connect(client_address[0])

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.settimeout(SILENCE_SECONDS)
        if self.ssl_context:
            try:
                request = self.ssl_context.wrap_socket(request, server_side=True)
            except OSError:
                self.on_refusal(f"The TLS handshake with {client_address[0]} failed.")
                return
        super().finish_request(request, client_address)

    def shutdown(self) -> None:
        """Associations that are open carry on."""
        socketserver.BaseServer.shutdown(self)
        self.socket.close()


class Allowance:
    """pynetdicom gathers a message in memory whatever its size, so the bytes are counted as they are read."""

    def __init__(self, association: Association, on_refusal: Callable[[str], None]) -> None:
        connection: Any = association.dul.socket
        self._receive, connection.recv = connection.recv, self._counted
        self._on_refusal = on_refusal
        self.renew()

    def renew(self) -> None:
        self._left = MAX_FILE_BYTES

    def _counted(self, size: int) -> bytearray:
        self._left -= size
        if self._left < 0:
            self._on_refusal(f"An object was over the limit of {MAX_FILE_BYTES // 2**20} MB.")
            raise ConnectionAbortedError
        return self._receive(size)
