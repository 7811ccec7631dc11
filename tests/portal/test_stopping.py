"""A stop ends the process, whichever thread hears it and whatever blocks on the way out."""

import subprocess
import sys

import pytest

SERVER = """
import signal, threading, time
from portal.console import stopping

def serve():
    time.sleep(0.1)
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
    threading.Event().wait()

stopping.PATIENCE_SECONDS = {patience}
with stopping.until_stopped():
    try:
        (server := threading.Thread(target=serve)).start()
        stopping.wait_for(server)
    finally:
        {unwinding}
"""


@pytest.mark.parametrize(
    ("unwinding", "patience", "status"), [("pass", 60, 0), ("threading.Event().wait()", 0.1, 1)]
)
def test_a_signal_that_another_thread_receives_ends_the_process(unwinding, patience, status):
    script = SERVER.format(unwinding=unwinding, patience=patience)
    assert subprocess.run([sys.executable, "-c", script], timeout=30, check=False).returncode == status
