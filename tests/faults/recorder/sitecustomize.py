"""On a process's PYTHONPATH, this notes each name that Python looks up, and changes nothing."""

import os
import sys

_LOOK_UPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_file = os.open(os.environ["LOOK_UPS_FILE"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def _note(event, arguments):
    if event in _LOOK_UPS:
        os.write(_file, f"{arguments[0]}\n".encode())


sys.addaudithook(_note)
