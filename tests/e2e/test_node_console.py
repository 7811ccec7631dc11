"""A hospital's side in a browser: one real node with its console, joined to a real portal."""

import io
import re
import socket
import ssl
import zipfile

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect
from pydicom import dcmread
from pynetdicom import AE

from federation.data.synthetic import draw, synthetic_png
from tests.dicom_files import make_dicom
from tests.e2e.certificates import write_certificates
from tests.e2e.conftest import DESKTOP
from tests.e2e.processes import NODE, Process, finished
from tests.e2e.test_connections import portal  # noqa: F401

PASSWORD = "a long and unusual phrase"
PHONE = {"width": 390, "height": 800}
SLOW = {"timeout": 120_000}
XRAY = "xray-pneumonia"


class Operator:
    def __init__(self, page, node):
        self.page, self.node, self.urls = page, node, []
        page.on("request", lambda request: self.urls.append(request.url))

    def press(self, name):
        self.page.get_by_role("button", name=name).first.click()

    def fill(self, label, text):
        self.page.get_by_label(label, exact=True).fill(str(text))

    def sees(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible(**SLOW)

    def choose_file(self, label, name, content):
        self.page.get_by_label(label).set_input_files({"name": name, "mimeType": "", "buffer": content})

    def serve(self, task, files=None):
        self.page.goto("/tasks/")
        self.page.locator(f"button[value={task}]").click()
        self.sees("This node now serves")
        if files:
            with zipfile.ZipFile(content := io.BytesIO(), "w") as zipped:
                for name, data in files.items():
                    zipped.writestr(name, data)
            self.choose_file("Zip file", "Jane Doe.zip", content.getvalue())
            self.press("Upload the zip")
            self.sees("See the images")

    def open(self, path):
        self.page.goto(path)
        self.is_at(1)

    def is_at(self, position):
        expect(self.page.locator("#position")).to_have_text(re.compile(f"^{position} of"))

    def key(self, key, saved):
        self.page.keyboard.press(key)
        expect(self.page.locator("#saved")).to_contain_text(saved)

    def stored(self, field, action=None):
        """Of the image on the screen, once the action's change has been answered."""
        path = f"/images/{self.page.locator('#room').get_attribute('data-image')}"
        if action:
            with self.page.expect_response(lambda response: response.request.method == "POST"):
                action()
        return self.page.request.get(path).json()[field]

    def drag(self, start, end):
        """Between shares of a square image."""
        frame = self.page.locator("#viewer .frame").bounding_box()
        side = min(frame["width"], frame["height"])
        centre = np.array([frame["x"] + frame["width"] / 2, frame["y"] + frame["height"] / 2])
        self.page.mouse.move(*(centre + (np.array(start) - 0.5) * side))
        self.page.mouse.down()
        self.page.mouse.move(*(centre + (np.array(end) - 0.5) * side), steps=3)
        self.page.mouse.up()


@pytest.fixture(scope="module")
def joined(portal, browser, tmp_path_factory):  # noqa: F811
    with Process([*NODE, "console", "--port", "0"], tmp_path_factory.mktemp("node")) as node:
        node.wait_for_text("?token=")
        link = re.search(r"(\S+)/password/\S+", node.output)
        page = browser.new_context(base_url=link[1], viewport=DESKTOP).new_page()
        it = Operator(page, node)
        it.errors = []
        page.on("pageerror", lambda error: it.errors.append(str(error)))
        page.on("console", lambda note: "Content Security" in note.text and it.errors.append(note.text))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(link[0])
        it.fill("Password", PASSWORD)
        it.fill("Once more", PASSWORD)
        it.press("Set the password")
        it.hospital = portal.api.post("hospitals/", json={"name": "North"}).json()
        it.fill("The hub's address", portal.url)
        it.fill("Join code", it.hospital["join_code"])
        it.press("Join")
        it.sees("private CA")
        page.get_by_label("Certificate authority").set_input_files(portal.authority)
        it.press("Join")
        it.sees("as North.")
        yield it
        page.context.close()


@pytest.fixture
def it(joined):
    joined.page.set_viewport_size(DESKTOP)
    yield joined
    assert not joined.errors
    assert "unexpected" not in joined.node.output and "Traceback" not in joined.node.output


def drawn(task, label, seed):
    return synthetic_png(draw(task, label, seed).pixels)


def film(seed, **tags):
    pixels = draw(XRAY, "normal", seed).pixels
    return make_dicom(pixels, Modality="DX", BodyPartExamined="CHEST", PatientID=f"MRN-{seed}", **tags)


def test_from_a_folder_to_an_approved_run_and_a_withdrawal(it, portal, synthetic_folder, assert_accessible):  # noqa: F811
    page, folder = it.page, synthetic_folder(XRAY)
    it.serve(XRAY)
    it.fill("Folder", folder / "absent")
    it.press("Add the folder")
    it.sees("finds no folder")
    assert_accessible(page)
    it.fill("Folder", f'"{folder}"')
    page.get_by_label("Keep watching it").check()
    it.press("Add the folder")
    it.sees("See the images")

    settings = {"task": XRAY, "architecture": "edge", "pixels": 64, "hospitals": [it.hospital["id"]]}
    run = portal.api.post("runs/", json=settings).json()["id"]
    page.goto("/")
    it.sees(f"Run {run} waits for your approval")
    assert_accessible(page)
    page.get_by_role("link", name="See what would leave").click()
    it.sees("No image, file name or patient id leaves.")
    assert_accessible(page)
    assert '"kind":"update"' not in page.request.get("/sent/export").text()
    it.press("Approve this run")
    it.node.wait_until(lambda: portal.api.get(f"runs/{run}/").json()["status"] == "finished")
    page.get_by_role("link", name="What it has sent").click()
    it.sees("An update that the hub can read")

    patient = (folder / "labels.csv").read_text().splitlines()[1].split(",")[2]
    page.goto(f"/tasks/{XRAY}/")
    page.get_by_role("searchbox").fill(patient)
    it.press("Search")
    page.wait_for_url("**found=*")
    found = page.locator(".thumbnails li").count()
    assert 0 < found < 5
    search = page.url
    page.goto("/withdrawals/")
    it.fill("Patient id", patient)
    it.press("Find their images")
    it.sees(f"Run {run} of {XRAY}")
    it.press("Withdraw for good")
    it.sees(f"Images erased: {found}.")
    it.sees(f"Run {run} of {XRAY}")
    page.goto(search)
    it.sees("No image matches")
    assert patient not in " ".join(it.urls) + it.node.output

    page.goto(f"/tasks/{XRAY}/permissions/")
    page.get_by_label("Allow masked runs").check()
    it.press("Save")
    it.sees("The permissions are saved.")
    assert "Masked runs start unasked" in finished(it.node.home, "status", program=NODE).stdout
    page.set_viewport_size(PHONE)
    for path in (f"/tasks/{XRAY}/", f"/tasks/{XRAY}/permissions/", "/sent/", "/withdrawals/", "/runs/"):
        page.goto(path)
        assert_accessible(page)


def test_quarantine_table_and_keyboard(it, assert_accessible):
    page, task = it.page, "/tasks/xray-tuberculosis"
    files = {f"{seed}.dcm": film(seed) for seed in range(500, 505)}
    files |= {"text.dcm": film(505, BurnedInAnnotation="YES"), "view.dcm": film(506, ViewPosition="LL")}
    it.serve("xray-tuberculosis", files)
    page.goto(f"{task}/?state=quarantined")
    assert_accessible(page)
    page.get_by_label("This page").check()
    it.press("Accept")
    it.sees("Accepted 1 of 2.")
    it.open(f"{task}/images/?state=quarantined")
    it.press("Black out text")
    pane = page.locator("#blackout .panes")
    pane.focus()
    for key in ("Enter", "ArrowRight", "ArrowDown", "Enter"):
        pane.press(key)
    assert it.stored("state", lambda: it.press("Black out 1 area")) == "accepted"
    pixels = page.request.get(f"/images/{it.stored('id')}/pixels").body()
    side = int(len(pixels) ** 0.5)
    assert np.frombuffer(pixels, np.uint8).reshape(side, side)[side // 2 + 2, side // 2 + 2] == 0

    page.goto(f"{task}/table/")
    table = "MRN;Result\nMRN-500;Normal\nMRN-501;<b>TB+</b>\nMRN-999;normal\n"
    it.choose_file("CSV or Excel", "Jane Doe.csv", table.encode())
    it.press("Preview")
    it.sees("Preview of the table")
    page.get_by_label("Label", exact=True).select_option("Result")
    page.get_by_label("Patient id").select_option("MRN")
    with page.expect_navigation():
        it.press("Preview again")
    page.get_by_label("<b>TB+</b>").select_option("tuberculosis")
    expect(page.get_by_role("button", name="Apply")).to_be_disabled()
    it.press("Preview again")
    it.sees("Apply to 2 images")
    it.sees("Rows with no image: 1")
    assert_accessible(page)
    it.press("Apply to 2 images")
    it.sees("See the images")
    assert not [path for path in (it.node.home / "console" / "uploads").rglob("*") if path.is_file()]

    it.open(f"{task}/images/")
    assert_accessible(page)
    it.key("2", "Image 1: tuberculosis")
    it.is_at(2)
    it.key("z", "Image 1: normal again")
    assert it.stored("origin") == "table"
    age = page.get_by_role("spinbutton", name="Age")
    age.fill("61")
    assert it.stored("values", lambda: age.press("Enter")) == {"age": 61}
    age.fill("999")
    age.press("Enter")
    it.sees("Image 1 was not changed.")
    expect(age).to_have_value("61")
    it.open(f"{task}/images/?label=none")
    for position in range(1, 6):
        it.is_at(position)
        it.key("1", f"Image {position}: normal")
    it.sees("That was the last.")
    page.goto(f"{task}/?label=none")
    it.sees("No image matches")
    assert "Jane" not in " ".join(it.urls)


def test_several_findings(it, assert_accessible):
    it.serve("xray-findings", {f"{seed}.png": drawn(XRAY, "normal", seed) for seed in (1, 2)})
    it.open("/tasks/xray-findings/images/")
    it.key("3", "Image 1: effusion.")
    it.key("y", "effusion, pleural thickening")
    it.key("3", "Image 1: pleural thickening.")
    it.page.keyboard.press("c")
    it.is_at(2)
    assert it.stored("label", lambda: it.page.keyboard.press("c")) == 0
    it.page.set_viewport_size(PHONE)
    assert_accessible(it.page)


def test_boxes_and_regions(it, assert_accessible):
    page, slices = it.page, {"1.png": drawn("ct-lung", "malignant", 1)}
    it.serve("ct-tumour-boxes", slices)
    it.open("/tasks/ct-tumour-boxes/images/")

    def boxes(action):
        return np.array(it.stored("boxes", action) or [])

    def near(*rows):
        return pytest.approx(np.array(rows), abs=0.012)

    assert boxes(lambda: it.drag((0.2, 0.2), (0.4, 0.6))) == near([1, 0.3, 0.4, 0.2, 0.4])
    assert it.stored("words") == "tumour"
    assert boxes(lambda: it.drag((0.2, 0.4), (0.5, 0.5))) == near([1, 0.6, 0.5, 0.2, 0.4])
    assert boxes(lambda: it.drag((0.7, 0.7), (0.9, 0.5))) == near([1, 0.7, 0.4, 0.4, 0.2])
    page.keyboard.press("e")
    before = boxes(None)[0, 1]
    assert before - boxes(lambda: page.keyboard.press("ArrowLeft"))[0, 1] == pytest.approx(0.01, abs=0.005)
    assert_accessible(page)
    assert not boxes(lambda: page.keyboard.press("Delete")).size
    assert len(boxes(lambda: page.keyboard.press("z"))) == 1

    it.serve("ct-nsclc-progression", slices)
    it.open("/tasks/ct-nsclc-progression/images/")
    it.key("2", "progression")
    assert not it.stored("trains")
    for key in ("r", *["ArrowLeft"] * 8, "Enter", *["ArrowRight", "ArrowDown"] * 10):
        page.keyboard.press(key)
    assert it.stored("region", lambda: page.keyboard.press("Enter"))
    assert it.stored("trains")


def test_the_receiver_and_a_query_that_fails(it, portal, assert_accessible):  # noqa: F811
    page = it.page
    with socket.create_server(("127.0.0.1", 0)) as probe:
        unused_port = probe.getsockname()[1]
    it.serve("ct-lung")
    page.goto("/pacs/")
    for button, fields in {
        "Listen there": {"Port": unused_port},
        "Add the title": {"AE title": "TRAIN"},
        "Allow the sender": {"Sender's AE title": "SCANNER"},
    }.items():
        page.get_by_label("Task", exact=True).select_option("ct-lung")
        for label, text in fields.items():
            it.fill(label, text)
        with page.expect_navigation():
            it.press(button)
    it.sees(f"Listening on 127.0.0.1, port {unused_port}.")
    assert_accessible(page)
    dataset, scanner = dcmread(io.BytesIO(film(600))), AE("SCANNER")
    scanner.add_requested_context(dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID)
    association = scanner.associate("127.0.0.1", unused_port, ae_title="TRAIN")
    assert association.send_c_store(dataset).Status == 0
    association.release()
    page.goto("/tasks/ct-lung/?state=quarantined")
    expect(page.locator(".thumbnails li")).to_have_count(1)

    page.goto("/tasks/ct-lung/add/")
    it.fill("DICOMweb address", f"{portal.url}/dicom-web")
    it.fill("Patient id", "MRN-600")
    page.get_by_text("Login and certificate").click()
    it.fill("Certificate authority", portal.authority)
    it.press("Fetch the images")
    it.sees("failed")
    expect(page.get_by_role("alert")).to_contain_text("HTTP 404")


def test_tls_a_reset_and_a_second_console(tmp_path):
    authority, cert, key = write_certificates(tmp_path)
    with Process([*NODE, "console", "--port", "0", "--cert", cert, "--key", key], tmp_path) as node:
        node.wait_for_text("?token=")
        old = re.search(r"https\S+token\S+", node.output)[0]
        new = finished(tmp_path, "console-password", program=NODE).stdout.split()[-1]
        assert (
            "already running" in finished(tmp_path, "console", "--port", "0", program=NODE, status=1).stderr
        )
        with httpx.Client(verify=ssl.create_default_context(cafile=authority), trust_env=False) as client:
            assert client.get(old).status_code == 410
            cookie = client.post(new, data={"password": PASSWORD, "repeated": PASSWORD}).headers["Set-Cookie"]
        assert cookie.startswith("__Host-conferra_console_") and "Secure" in cookie
        assert node.stop() == 0
