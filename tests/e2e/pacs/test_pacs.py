"""A node between a real hub, a real Orthanc and DCMTK's tools."""

import json
import resource
import signal
import subprocess
from io import BytesIO

import httpx
import pytest
from pydicom import dcmread, uid

from federation.errors import ConferraError
from federation.node.archive import search
from federation.node.archive.store import open_archive
from federation.node.archive.tasks import known_task
from federation.node.client import Hub
from federation.node.pacs import journal, live, sending, server, settings
from federation.node.pacs.dicomweb import Query, Server, fetch
from federation.node.pacs.journal import Delivery
from federation.node.pacs.tls import Tls
from federation.node.state import NodeState
from tests.e2e.pacs.conftest import TASK
from tests.e2e.pacs.peers import LOGIN, dcmtk, free_port, program, storescu
from tests.e2e.processes import Process, wait_for
from tests.portal.cases.uploads import ct_slice, xray_dicom
from tests.portal.exports.test_dicom import texts

NAME = "Müller^Jürgen"


def xray(patient, seed=7, **tags):
    usual = {"PatientID": patient, "PatientName": NAME, "SpecificCharacterSet": "ISO_IR 100"}
    uids = {keyword: uid.generate_uid() for keyword in ("StudyInstanceUID", "SeriesInstanceUID")}
    return xray_dicom(seed=seed, **usual | uids | tags)


def archived():
    archive = open_archive()
    return search.count(archive, known_task(archive, TASK), search.Query())


def settled(site):
    site.node.wait_until(lambda: not site.identified_files(), 60)


def test_an_image_comes_back_in_its_study_once(site, tmp_path):
    before, added = archived(), site.orthanc.add(xray("MRN-1"))
    site.orthanc.send(added["ID"])
    report, overlay = site.answers("MRN-1", 2)
    study = site.orthanc.http.get(f"/studies/{added['ParentStudy']}").json()
    assert len(study["Series"]) == 3 and report.PatientName == overlay.PatientName == NAME
    assert texts(report, "Algorithm Version") == site.versions[:1]
    assert texts(report, "Possible label")[0] == "pneumonia"
    assert texts(report, "Heatmap")[0].startswith("Class-activation map: pneumonia")
    for dataset in (report, overlay):
        dataset.save_as(tmp_path / dataset.Modality)
        assert "Error" not in dcmtk("dciodvfy", tmp_path / dataset.Modality)[1]
    status, dump = dcmtk("dsrdump", tmp_path / "SR")
    assert status == 0 and "not a medical device" in dump and "\nE: " not in f"\n{dump}"

    # As a PACS does that forwards every study that has changed.
    site.orthanc.send(added["ParentStudy"])
    settled(site)
    assert len(site.orthanc.ours("MRN-1")) == 2 and archived() == before
    site.orthanc.send(added["ParentStudy"], "archive")
    assert archived() == before + 1


def test_what_cannot_be_judged_gets_one_report_that_says_why(site):
    series = [ct_slice(position, PatientID="MRN-2") for position in range(12)]
    assert storescu(site.port, "OPINION", *series, xray("MRN-3", PixelData=b"\0\0"))[0] == 0
    settled(site)
    [declined], [unreadable] = site.answers("MRN-2", 1), site.answers("MRN-3", 1)
    assert "modality is CT" in texts(declined, "Conclusion")[0]
    assert texts(unreadable, "Status") == ["Unreadable: no verdict"]


def test_answers_follow_the_live_model(site):
    def version_after(change):
        headers = {"Authorization": f"Bearer {site.token}"}
        httpx.post(f"{site.url}/api/v1/{change}/", headers=headers, trust_env=False).raise_for_status()
        patient = uid.generate_uid()[-12:]
        assert storescu(site.port, "OPINION", xray(patient))[0] == 0
        report = site.answers(patient, 1)[0]
        return texts(report, "Algorithm Version")[0], texts(report, "Conclusion")[0]

    version, conclusion = version_after(f"tasks/{TASK}/roll-back")
    assert version == "none" and "no live model" in conclusion
    assert not list(site.home.rglob("weights.safetensors"))
    assert version_after(f"models/{site.versions[1]}/make-live")[0] == site.versions[1]


def test_a_model_outlasts_an_outage_of_the_hub_for_a_day(site, monkeypatch, tmp_path):
    state = NodeState.load()
    monkeypatch.setenv("CONFERRA_HOME", str(tmp_path))
    version = live.LiveModel(Hub(state), TASK).for_an_answer().version
    away = Hub(state.model_copy(update={"url": f"http://127.0.0.1:{free_port()}"}))
    assert live.LiveModel(away, TASK).for_an_answer().version == version
    [file] = tmp_path.rglob("confirmed.json")
    confirmed = json.loads(file.read_text())
    file.write_text(json.dumps(confirmed | {"time": confirmed["time"] - 24 * 3600}))
    assert live.LiveModel(away, TASK).for_an_answer() == live.UNCONFIRMED
    assert not live.held_models()


def test_an_answer_waits_for_the_pacs_and_outlasts_a_kill(site, tmp_path):
    settled(site)
    settings.answer_to("SCP", "127.0.0.1", port := free_port())
    try:
        with pytest.raises(ConferraError, match="cannot be reached"):
            sending.echo()
        assert storescu(site.port, "OPINION", xray("MRN-4"))[0] == 0
        site.node.wait_until(lambda: "cannot be reached" in journal.recent_answers(1)[0].problem, 60)
        assert storescu(site.port, "OPINION", xray("MRN-5"))[0] == 0
        site.node.stop(signal.SIGKILL)
        assert "not running" in journal.events()[0].words
        with Process([program("storescp"), "-od", tmp_path, "-fe", ".dcm", port], tmp_path):
            site.start("run")
            settled(site)
    finally:
        settings.answer_to("ORTHANC", "127.0.0.1", site.orthanc.port)
    assert sorted(dcmread(file).PatientID for file in tmp_path.glob("*.dcm")) == 2 * ["MRN-4"] + 2 * ["MRN-5"]
    assert {answer.delivery for answer in journal.recent_answers()} == {Delivery.SENT}
    assert "answered the C-ECHO from OPINION" in sending.echo()


def test_only_named_senders_get_in(site):
    def echo(caller, called):
        return dcmtk("echoscu", "-aet", caller, "-aec", called, "127.0.0.1", site.port)

    assert echo("MODALITY", "ARCHIVE")[0] == 0
    assert "Called AE Title Not Recognized" in echo("MODALITY", "OTHER")[1]
    settings.allow_sender("GUEST", "127.0.0.2")
    assert "Calling AE Title Not Recognized" in echo("GUEST", "ARCHIVE")[1]
    settings.allow_sender("GUEST")
    wait_for(lambda: echo("GUEST", "ARCHIVE")[0] == 0, 30)


def test_success_means_stored(site):
    before, compressed = archived(), dcmread(BytesIO(xray("MRN-6", seed=1)))
    compressed.compress(uid.RLELossless)
    compressed.save_as(file := BytesIO())
    assert storescu(site.port, "ARCHIVE", file.getvalue(), options=["-xr"])[0] == 0
    assert "CannotUnderstand" in storescu(site.port, "ARCHIVE", xray("MRN-6", PixelData=b"\0\0"))[1]
    assert "DoesNotMatch" in storescu(site.port, "OPINION", xray("MRN-6", StudyInstanceUID=None))[1]
    usual = resource.prlimit(site.node.popen.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
    try:
        for called in ("ARCHIVE", "OPINION"):
            assert "OutOfResources" in storescu(site.port, called, xray("MRN-6", seed=2))[1]
    finally:
        resource.prlimit(site.node.popen.pid, resource.RLIMIT_FSIZE, usual)
    assert archived() == before + 1 and not site.identified_files()


def test_tls_needs_a_certificate_of_the_named_authority(site, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=tests",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run([program("openssl"), *make, "-keyout", key, "-out", certificate], check=True)
    echo = ("-aet", "MODALITY", "-aec", "ARCHIVE", "127.0.0.1", site.port)
    try:
        settings.use_tls(Tls(certificate=certificate, key=key, ca=certificate))
        site.wait_for_receiver("with TLS")
        assert dcmtk("echoscu", "+tls", key, certificate, "+cf", certificate, *echo)[0] == 0
        assert dcmtk("echoscu", "+tla", "+cf", certificate, *echo)[0] != 0
        assert dcmtk("echoscu", *echo)[0] != 0
        # The node calls itself, which tries both of its ends.
        settings.allow_sender("OPINION")
        settings.answer_to("ARCHIVE", "127.0.0.1", site.port)
        wait_for(lambda: dcmtk("echoscu", "+tls", key, certificate, "-ic", *echo, "-aet", "OPINION")[0] == 0)
        assert "answered" in sending.echo()
    finally:
        settings.use_tls(None)
        settings.answer_to("ORTHANC", "127.0.0.1", site.orthanc.port)
        site.wait_for_receiver(f"port {site.port}.")


def test_fetch_filters_pages_and_resumes(site, monkeypatch):
    monkeypatch.setattr(server, "PAGE", 2)
    for day in range(1, 8):
        tags = {"StudyDate": f"2019030{day}", "BodyPartExamined": "KNEE" if day == 3 else "CHEST"}
        site.orthanc.add(xray(f"MRN-web-{day}", seed=100 + day, AccessionNumber=f"ACC-{day}", **tags))
    web, before = Server(site.orthanc.web, user=LOGIN[0], password=LOGIN[1]), archived()
    assert fetch(TASK, web, Query(patient="MRN-web-2", accession="ACC-2")).stored == 1
    fetched = fetch(TASK, web, Query(since="2 March 2019", until="6.3.2019", body_part="chest"))
    assert (fetched.stored, fetched.known, archived()) == (3, 1, before + 4)
    asked = ("fetch", web.url, "--task", TASK, "--since", "2019", "--until", "2019", "--user", LOGIN[0])
    assert (
        "3 new in the archive, 4 already" in site.command(*asked, CONFERRA_DICOMWEB_PASSWORD=LOGIN[1]).stdout
    )
    with pytest.raises(ConferraError, match="refused the login"):
        fetch(TASK, Server(web.url), Query())


def test_nothing_that_stays_names_a_patient(site):
    settled(site)
    assert "OPINION" in site.command("pacs").stdout
    for file in filter(lambda path: path.is_file(), site.home.rglob("*")):
        assert not any(word in file.read_bytes() for word in (b"MRN-", b"ller^J", b"Traceback")), file
