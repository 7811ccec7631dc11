"""A relay between the browser and the portal, which sees every byte from pages and workers alike."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class Wire(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, portal_port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.url, self.portal_port = f"http://127.0.0.1:{self.server_address[1]}", portal_port
        self.is_plugged_in, self.sent = True, bytearray()
        #: Applied to what the portal answers.
        self.spoil = lambda data: data
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        wire, browser = self.server, self.request
        with suppress(OSError), socket.create_connection(("127.0.0.1", wire.portal_port)) as portal:
            while data := (source := select.select([browser, portal], [], [])[0][0]).recv(2**16):
                if source is browser:
                    wire.sent += data
                if not wire.is_plugged_in:
                    return
                portal.sendall(data) if source is browser else browser.sendall(wire.spoil(data))
