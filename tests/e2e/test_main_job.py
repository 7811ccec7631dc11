"""From an empty portal to an explained opinion, as people do it: in a browser, with real node processes."""

import shlex
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from federation.data.folders import list_folder, write_share
from federation.data.synthetic import draw, synthetic_png
from federation.data.tasks import built_in_task
from tests.e2e.portals import RunningPortal
from tests.e2e.processes import NODE, Process
from tests.e2e.test_reading_room import open_case, wait_for_heatmap

TASK = built_in_task("xray-pneumonia")
PASSWORD = "a long and unusual phrase"
SLOW = {"timeout": 120_000}
PHONE = {"width": 390, "height": 800}


@pytest.mark.parametrize("layout", ["one-machine", "cluster"], indirect=True)
def test_join_train_watch_and_get_an_opinion(
    request, layout, tmp_path, synthetic_folder, open_page, assert_accessible
):
    entries = list_folder(synthetic_folder(TASK.name), TASK).entries
    services = request.getfixturevalue("services") if layout == "cluster" else None
    with ExitStack() as running:
        portal = running.enter_context(RunningPortal(tmp_path / "portal", services))
        # Of two web processes, the nodes use the first, and the dashboard and the reader the second.
        admin, dashboard = (open_page(portal.urls[web], "admin", portal.first_password) for web in (0, -1))
        expect(dashboard.get_by_text("No hospital is registered yet")).to_be_visible()

        nodes = []
        for number, name in enumerate(["North", "South", "West"]):
            admin.goto("/hospitals/")
            admin.get_by_label("Name").fill(name)
            admin.get_by_role("button", name="Register").click()
            folder = tmp_path / f"images-{name}"
            write_share(entries[number::3], TASK, folder)
            words = shlex.split(admin.locator("#join-command").inner_text())[1:]
            command = [{"TASK": TASK.name, "FOLDER": folder}.get(word, word) for word in words]
            nodes.append(running.enter_context(Process([*NODE, *command], tmp_path / name)))
        expect(dashboard.locator("#online")).to_have_text("3 of 3", **SLOW)
        for node in nodes:
            node.wait_for_text("Waiting for work")
        assert nodes[2].stop() == 0
        expect(dashboard.locator("#online")).to_have_text("2 of 3")

        admin.goto("/runs/new/")
        assert_accessible(admin)
        admin.get_by_label("Task").select_option(TASK.name)
        admin.get_by_label("Architecture", exact=True).select_option("edge")
        admin.get_by_label("Strategy").select_option("fedma")
        expect(admin.locator("#architecture :checked")).to_have_text("default (resnet18)")
        admin.get_by_label("Strategy").select_option("analytic")
        admin.get_by_label("Architecture", exact=True).select_option("mobilenet")
        admin.get_by_role("button", name="Start").click()
        expect(dashboard.get_by_text("Waiting for West.")).to_be_visible(**SLOW)
        assert_accessible(dashboard)
        next((tmp_path / "images-West" / "images").iterdir()).unlink()
        shutil.copy(__file__, tmp_path / "images-West" / "images" / "Confidential notes.txt")
        running.enter_context(Process([*NODE, "run"], tmp_path / "West"))

        dashboard.get_by_role("button", name="Make live").click(**SLOW)
        expect(dashboard.get_by_text("at 3 hospitals")).to_be_visible()
        assert_accessible(dashboard)
        dashboard.set_viewport_size(PHONE)
        for path in (
            "/dashboard/",
            "/runs/1/",
            "/hospitals/",
            "/hospitals/1/",
            "/tasks/",
            "/tasks/new/",
            "/people/",
        ):
            dashboard.goto(path)
            assert_accessible(dashboard)

        status = running.enter_context(Process([*NODE, "status"], tmp_path / "West"))
        status.wait_for_text("Confidential notes.txt")
        stored = b"".join(file.read_bytes() for file in portal.home.rglob("*") if file.is_file())
        stored += services.dump() if services else b""
        assert b"Confidential" not in stored
        assert not any(entry.patient.encode() in stored for entry in entries[:10])

        admin.goto("/people/")
        admin.get_by_label("Username").fill("reader")
        admin.get_by_label("Role").select_option("clinician")
        admin.get_by_label("Hospital").select_option(label="North")
        admin.get_by_role("button", name="Invite").click()
        admin.goto(admin.locator("#password-link").inner_text())
        admin.get_by_label("New password:").fill(PASSWORD)
        admin.get_by_label("confirmation").fill(PASSWORD)
        admin.get_by_role("button", name="Save").click()

        reader = open_page(portal.urls[-1], "reader", PASSWORD)
        open_case(reader, TASK.name, synthetic_png(draw(TASK.name, "normal", 901).pixels))
        expect(reader.get_by_text("No sign of pneumonia; nothing else was assessed.")).to_be_visible()
        for method in ("gradcam", "saliency", "lime"):
            wait_for_heatmap(reader, method)
        for process in portal.processes:
            assert process.stop() == 0
            assert "Traceback" not in process.output
