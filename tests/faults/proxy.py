"""A loopback proxy that lets a test decide what becomes of each HTTP request."""

import re
import select
import socket
import socketserver
import threading
from contextlib import suppress

#: Longer than any fault holds a request back.
SILENCE_SECONDS = 300


def _read_head(stream):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (line := stream.readline()):
            raise ConnectionError
        head += line
    return head


def _length(head):
    found = re.search(rb"(?im)^content-length: (\d+)", head)
    return int(found[1]) if found else None


def _hang_up(*connections):
    for connection in filter(None, connections):
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


class Transfer:
    """One request and its answer. Each leg can be carried out whole, in part, or not at all."""

    def __init__(self, head, body, port, client=None):
        self.head, self.body, self.port, self._client, self._server = head, body, port, client, None
        self.method, self.path = head.decode().split()[:2]
        self.status, self.answer, self.answer_size = None, b"", 0

    def copy(self, port):
        return Transfer(self.head, self.body, port)

    def send(self, share=1):
        self._server = socket.create_connection(("127.0.0.1", self.port), SILENCE_SECONDS)
        self._server.sendall(self.head + self.body[: int(share * len(self.body))])
        return self

    def fetch(self, share=1):
        with self._server.makefile("rb") as stream:
            head = _read_head(stream)
            if (size := _length(head)) is None:
                self.answer = b"".join(iter(lambda: _read_chunk(stream), b""))
                head = re.sub(
                    rb"(?i)transfer-encoding: chunked", b"content-length: %d" % len(self.answer), head
                )
            else:
                self.answer = stream.read(int(share * size))
        self._answer_head, self.answer_size, self.status = head, _length(head), int(head.split()[1])
        if len(self.answer) < int(share * self.answer_size):
            raise ConnectionError
        return self

    def deliver(self, *, last=True):
        """After a last answer the client opens a new connection, and so need not wait for the caller."""
        head = self._answer_head[:-2] + b"connection: close\r\n" * last + b"\r\n"
        self._client.sendall(head + self.answer)
        return self

    def cut(self):
        _hang_up(self._client, self._server)

    def tunnel(self):
        other_end = {self._client: self._server, self._server: self._client}
        while True:
            for end in select.select(list(other_end), [], [])[0]:
                if not (data := end.recv(2**16)):
                    return
                other_end[end].sendall(data)

    def close(self):
        if self._server:
            self._server.close()


def _read_chunk(stream):
    if not (size := stream.readline()):
        raise ConnectionError
    return stream.read(int(size, 16) + 2)[:-2]


class Proxy(socketserver.ThreadingTCPServer):
    """`carry` gets each transfer, and returns whether the client's connection stays open."""

    daemon_threads = True

    def __init__(self, port, carry):
        super().__init__(("127.0.0.1", 0), None)
        self.url, self.websockets = f"http://127.0.0.1:{self.server_address[1]}", set()
        self._port, self._carry = port, carry
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, client, address):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(ConnectionError), client.makefile("rb") as stream:
            while self._serve_one(client, stream):
                pass

    def _serve_one(self, client, stream):
        head = _read_head(stream)
        transfer = Transfer(head, stream.read(size := _length(head) or 0), self._port, client)
        try:
            if b"Upgrade: websocket" not in head:
                return len(transfer.body) == size and self._carry(transfer)
            self.websockets.add(transfer)
            return transfer.send().tunnel()
        finally:
            self.websockets.discard(transfer)
            transfer.close()

    def close(self):
        self.shutdown()
        self.server_close()
