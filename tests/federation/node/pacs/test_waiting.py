"""Answers on their way to the PACS, while the hub changes its mind."""

import os
import time
from io import BytesIO
from types import SimpleNamespace

import pytest
from pydicom import dcmread

from federation.errors import ConferraError
from federation.home import home
from federation.models.opinion import Status
from federation.node.client import Hub, HubUnreachableError, ShutOutError, WorkRefusedError
from federation.node.pacs import answering, journal, live, recalls, sending
from federation.node.pacs.archiving import archive_image
from federation.node.pacs.delivery import Courier
from federation.node.pacs.headers import header_of
from federation.node.pacs.judging import no_verdict
from federation.node.pacs.service import serving_pacs
from federation.node.pacs.spool import Spool
from federation.node.state import NodeState
from federation.reports.dicom import report_in
from federation.reports.dicom_study import study_in_header
from tests.portal.cases.uploads import xray_dicom
from tests.portal.exports.test_dicom import texts

VERDICT = "No sign of pneumonia."
FILM = {"PatientID": "MRN-1", "StudyInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.3.4"}


@pytest.fixture(autouse=True)
def node(tmp_path, monkeypatch):
    monkeypatch.setenv("CONFERRA_HOME", str(tmp_path))
    NodeState(url="http://127.0.0.1", credential="", secret="", hospital="North").save()


@pytest.fixture
def delivered_after(monkeypatch):
    """What the PACS gets when it is back after some hours, by what the hub says then."""
    spool, stored = Spool(""), []
    monkeypatch.setattr(sending, "store", lambda title, dataset: stored.append(dataset))
    monkeypatch.setattr(live.LiveModel, "for_an_answer", lambda self: SimpleNamespace(version="first"))
    report = no_verdict("key", "Chest", Status.OPINION, VERDICT, "first")
    monkeypatch.setattr(answering, "report_on", lambda key, files, model: (report, files[0]))
    spool.put("OPINION", "chest", header_of(data := xray_dicom(**FILM)), data)
    answering.Answerer(spool).answer(*home("pacs", "arriving").iterdir())

    def deliver(hours, hub_says):
        def live_version(self, task):
            if isinstance(hub_says, Exception):
                raise hub_says
            return hub_says

        monkeypatch.setattr(Hub, "live_version", live_version)
        for file in home("pacs", "leaving").glob("*/*"):
            os.utime(file, (time.time() - 3600 * hours,) * 2)
        courier = Courier(spool, recalls.Recalls(spool).is_recalled)
        courier.deliver()
        courier.deliver()
        assert not list(spool.unsent())
        return stored

    return deliver


@pytest.mark.parametrize(("hours", "hub_says"), [(100, "first"), (1, HubUnreachableError())])
def test_a_late_answer_is_sent_while_its_model_stands(delivered_after, hours, hub_says):
    [report] = delivered_after(hours, hub_says)
    assert texts(report, "Conclusion") == [VERDICT]


@pytest.mark.parametrize(
    ("hours", "hub_says"), [(1, "second"), (1, WorkRefusedError()), (25, HubUnreachableError())]
)
def test_a_rolled_back_models_answer_is_replaced_by_a_notice(delivered_after, hours, hub_says):
    [report] = delivered_after(hours, hub_says)
    assert texts(report, "Conclusion") == [recalls.RECALLED]
    assert (report.PatientID, report.StudyInstanceUID) == ("MRN-1", "1.2.3")
    assert [answer.delivery for answer in journal.recent_answers()] == ["sent", "given up"]


@pytest.mark.parametrize("encoding", ["gbk", "utf-8", "cp1251"])
def test_a_patient_in_an_undeclared_character_set_stays_the_same_patient(encoding):
    patient = {"PatientName": "Иванов^Иван".encode(encoding), "PatientID": "Ж17".encode(encoding)}
    study = study_in_header(xray_dicom(**FILM | patient))
    answer = dcmread(BytesIO(report_in(study, no_verdict("key", "Chest", Status.OPINION, VERDICT))))
    assert {keyword: answer.get_item(keyword).value.strip() for keyword in patient} == patient
    assert "SpecificCharacterSet" not in answer


def test_a_node_that_is_shut_out_keeps_no_model(monkeypatch):
    monkeypatch.setattr(answering.Answerer, "follow", lambda self, tasks: None)
    home("pacs", "models", "chest")
    with pytest.raises(ShutOutError), serving_pacs():
        raise ShutOutError
    assert not live.held_models()


def test_a_task_that_is_no_longer_served_takes_no_more_images():
    with pytest.raises(ConferraError, match="does not serve"):
        archive_image("xray-pneumonia", xray_dicom(**FILM), "PACS")
