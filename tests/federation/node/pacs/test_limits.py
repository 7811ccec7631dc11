"""The receiver's limits, lowered so that small images meet them."""

from contextlib import ExitStack

import numpy as np
import pytest
from pydicom import uid
from pynetdicom import AE
from pynetdicom.sop_class import Verification

from federation.node.pacs import journal, listener, receiver, spool
from federation.node.pacs.settings import Inbox, Sender, Settings
from tests.dicom_files import make_dicom
from tests.e2e.pacs.peers import free_port, storescu


@pytest.fixture
def port(tmp_path, monkeypatch):
    monkeypatch.setenv("CONFERRA_HOME", str(tmp_path))
    monkeypatch.setattr(listener, "MAX_FILE_BYTES", 30_000)
    monkeypatch.setattr(spool, "MAX_FRAMES", 4)
    monkeypatch.setattr(receiver, "MOST_ASSOCIATIONS", 2)
    chosen = Settings(
        port=free_port(),
        inboxes={"OPINION": Inbox(task="chest", purpose="opinion")},
        senders=[Sender(title="MODALITY", address="127.0.0.1")],
    )
    running = receiver.Receiver(spool.Spool("secret"))
    running.follow(chosen)
    yield chosen.port
    running.stop()


def image(side):
    series = {"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.3.4"}
    return make_dicom(np.eye(side, dtype=np.uint8), SOPClassUID=uid.CTImageStorage, **series)


def test_the_size_limit_is_for_each_object_and_a_series_has_an_end(port, tmp_path):
    assert storescu(port, "OPINION", image(200))[0] != 0
    assert "over the limit" in journal.events()[-1].words
    output = storescu(port, "OPINION", *(image(140) for _ in range(5)))[1]
    assert output.count("(Success)") == len(list(tmp_path.rglob("*.dcm"))) == 4
    assert "OutOfResources" in output


def test_one_association_too_many_is_told_to_come_back(port):
    caller = AE("MODALITY")
    caller.add_requested_context(Verification)
    with ExitStack() as stack:
        calls = [caller.associate("127.0.0.1", port, ae_title="OPINION") for _ in range(3)]
        for call in calls:
            stack.callback(call.release)
        assert [call.is_established for call in calls] == [True, True, False]
        assert calls[2].acceptor.primitive.result_str == "Rejected Transient"
