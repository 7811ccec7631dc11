import hashlib
import json
import re
from datetime import datetime, timedelta
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from federation.data.synthetic import draw
from federation.data.synthetic.png import synthetic_png
from federation.errors import ConferraError
from federation.imaging.reader import read_image
from federation.models.bundle import load_bundle
from federation.models.inference import Model
from federation.models.portable.export import check
from federation.models.portable.judge import Judge
from tests.e2e.offline import files
from tests.e2e.offline.driving import decoded, download, give, opinion_on
from tests.e2e.offline.wire import Wire
from tests.e2e.processes import CONFERRA, Demo, Process, finished
from tests.e2e.room import PHONE, shade

TASK = "xray-pneumonia"
FILM = draw(TASK, "pneumonia", 900).pixels
KEPT = """async () => {
    const requestsIn = async (name) => (await caches.open(name)).keys();
    const requests = await Promise.all((await caches.keys()).map(requestsIn));
    return requests.flat().map((request) => new URL(request.url).pathname);
}"""


@pytest.fixture(scope="module")
def portal(tmp_path_factory, synthetic_model):
    home = tmp_path_factory.mktemp("offline")
    furnish = f"from tests.e2e.access.furnish import furnish; furnish({str(synthetic_model(TASK, 'edge'))!r})"
    with Process([*CONFERRA, "serve", "--port", "0"], home) as process:
        process.wait_for_text("Conferra is at")
        secrets = json.loads(finished(home, "shell", "-v0", "--command", furnish).stdout)
        yield Demo(process, re.search(r"http\S+", process.output)[0], **secrets)


@pytest.fixture
def wire(portal):
    with Wire(urlsplit(portal.url).port) as wire:
        yield wire


@pytest.fixture
def page(portal, wire, open_page):
    return open_page(wire.url, "clinician", portal.passwords["clinician"], PHONE)


def graphs_in(page):
    return [path for path in page.evaluate(KEPT) if "/graphs/" in path]


def test_offline_it_gives_the_portals_opinions_and_sends_nothing(page, wire, portal, assert_accessible):
    download(page)
    wire.is_plugged_in = False
    page.reload()
    expect(page.locator("#connection")).to_have_text("offline")
    give(page, synthetic_png(FILM))
    expect(page.locator("#headline")).to_have_text("Suggests pneumonia.")
    assert page.evaluate("crossOriginIsolated")
    assert any(len(set(shade(page, across))) > 1 for across in (0.3, 0.7)), "a grey film with no overlay"
    assert_accessible(page)

    grain = np.random.default_rng(0).normal(0, 7, FILM.shape)
    pictures = [draw(TASK, label, seed).pixels for label in ("normal", "pneumonia") for seed in (901, 902)]
    pictures += [(FILM + grain).clip(0, 255).astype(np.uint8), FILM[::16, ::14], FILM * 0]
    pictures += [draw("pap-cells", "parabasal", 0).pixels, draw("ct-lung", "normal", 0).pixels]
    statuses = set()
    with portal.api("clinician") as api:
        for data in [*map(synthetic_png, pictures), files.READ["grey JPEG"]]:
            own, theirs = (
                opinion_on(page, data),
                api.post("cases/", data={"task": TASK}, files={"image": data}).json(),
            )
            assert (own["status"], own["words"]) == (
                theirs["status"],
                theirs["statement"] or theirs["reason"],
            )
            assert own.get("probabilities", {}) == pytest.approx(theirs["probabilities"] or {}, abs=0.02)
            statuses.add(own["status"])
    assert statuses == {"opinion", "uncertain", "declined"}

    wire.is_plugged_in, asked = True, []
    wire.sent.clear()
    page.context.on("request", lambda request: asked.append(request.url))
    give(page, synthetic_png(FILM))
    lines = re.findall(rb"(\w+) (\S+) HTTP/1.1", wire.sent)
    assert (b"GET", b"/offline/standing/") in lines and all(method == b"GET" for method, _ in lines)
    assert len(wire.sent) < 1500 * len(lines) < 6000 and b"Roe" not in wire.sent
    assert all(url.startswith(f"{wire.url}/offline/") for url in asked)
    assert all(
        re.fullmatch(r"/offline/(|manifest.json|files/.*|graphs/\w+)", path) for path in page.evaluate(KEPT)
    )
    assert "clinician" not in page.locator("header").inner_text()


def test_neither_the_page_nor_its_worker_can_reach_another_address(portal, wire, browser):
    with browser.new_context(base_url=portal.url) as context:
        (page := context.new_page()).goto("/offline/")
        script = page.locator("[src$='/page.js']").get_attribute("src").replace("page.js", "bytes.js")
        with page.expect_worker() as started:
            page.evaluate("(url) => { window.kept = new Worker(url, { type: 'module' }) }", script)
        send = (
            "(url) => fetch(url, { method: 'POST', body: 'pixels', mode: 'no-cors' }).catch(() => 'refused')"
        )
        assert [place.evaluate(send, wire.url) for place in (page, started.value)] == ["refused"] * 2
        assert not wire.sent


def test_a_file_gives_the_portals_pixels_or_a_reason(portal, browser):
    with browser.new_context(base_url=portal.url, service_workers="block") as context:
        (page := context.new_page()).goto("/offline/")
        for name, data in files.READ.items():
            pixels = np.atleast_3d(read_image(data).scans[0].pixels)
            expected = {"shape": list(pixels.shape), "sha256": hashlib.sha256(pixels.tobytes()).hexdigest()}
            assert decoded(page, data) == expected, name
        for data, words in files.REFUSED:
            assert words in decoded(page, data).get("refusal", ""), words
        page.evaluate("""() => {
            const pen = OffscreenCanvasRenderingContext2D.prototype, { getImageData } = pen;
            pen.getImageData = function (...box) {
                const image = getImageData.apply(this, box);
                image.data[0] ^= 1;
                return image;
            };
        }""")
        assert "fingerprinting" in decoded(page, files.READ["L PNG"])["refusal"]


def test_a_copy_must_arrive_whole_and_ends_by_removal_clock_or_rollback(page, wire, portal):
    models = page.locator("#models")
    wire.spoil = lambda data: data.replace(b"is_synthetic", b"is_Synthetic")
    download(page)
    expect(models).to_contain_text("arrived damaged")
    wire.spoil = lambda data: data
    session = page.context.new_cdp_session(page)
    session.send("Storage.overrideQuotaForOrigin", {"origin": wire.url, "quotaSize": 1000})
    page.get_by_role("button", name="Download").click()
    expect(models).to_contain_text("no room")
    session.send("Storage.overrideQuotaForOrigin", {"origin": wire.url})
    download(page)
    give(page, files.saved(files.GREY, "TIFF"))
    expect(page.locator("#unreadable")).to_contain_text("cannot read TIFF")
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_role("button", name="Download")).to_be_visible()
    assert not graphs_in(page)

    download(page)
    for days, is_online, words in [
        (-1, False, "clock was set back"),
        (0, True, "on this device"),
        (15, False, "expired"),
        (0, True, "on this device"),
    ]:
        wire.is_plugged_in = is_online
        page.clock.set_system_time(datetime.now() + timedelta(days=days))
        page.reload()
        expect(models).to_contain_text(words)
        expect(page.locator("#asking")).to_be_visible(visible=is_online)
        assert len(graphs_in(page)) == (words != "expired")

    # The login has lapsed, and the page is open when the model is rolled back.
    page.context.clear_cookies()
    with portal.api("admin") as admin:
        version = admin.get(f"tasks/{TASK}/").json()["live_model"]
        admin.post(f"tasks/{TASK}/roll-back/").raise_for_status()
        page.locator("#file").set_input_files(
            {"name": "a", "mimeType": "image/png", "buffer": synthetic_png(FILM)}
        )
        expect(models).to_contain_text("rolled back")
        admin.post(f"models/{version}/make-live/").raise_for_status()
    expect(page.locator("#room")).to_be_hidden()
    assert not graphs_in(page)

    # The graph that the portal made would not pass for another model's.
    [graph] = portal.home.glob("portal/graphs/*/graph.onnx")
    other = Model(*load_bundle(portal.home / "portal" / "models" / version))
    other.network.weight.mul_(1.05)
    with pytest.raises(ConferraError, match="other answers"):
        check(graph.read_bytes(), Judge(other))


def test_the_chosen_task_never_turns_into_another(page, wire):
    download(page)
    wire.is_plugged_in = False
    change = """([task, fields]) => {
        const copy = JSON.parse(localStorage["conferra-copy-xray-pneumonia"]);
        localStorage[`conferra-copy-${task}`] = JSON.stringify({ ...copy, task, ...fields });
        dispatchEvent(new Event("storage"));
    }"""
    page.evaluate(change, ["another", {}])
    page.evaluate(change, [TASK, {"ended": "Rolled back."}])
    expect(page.locator("#task")).to_have_value("")
    give(page, synthetic_png(FILM))
    expect(page.locator("#unreadable")).to_contain_text("Choose a task")
    page.evaluate(change, [TASK, {"ended": ""}])
    expect(page.locator("#task")).to_have_value(TASK)


def test_a_new_release_replaces_the_kept_page(portal, wire, browser):
    wire.spoil = lambda data: re.sub(rb'"release": "\w{3}', b'"release": "old', data).replace(
        b"Opinions on", b"Verdicts on"
    )
    with browser.new_context(base_url=wire.url) as context:
        (page := context.new_page()).goto("/offline/")
        page.wait_for_function("() => navigator.serviceWorker.controller")
        expect(page.locator("h1")).to_have_text("Verdicts on this device")
        wire.spoil = lambda data: data
        page.reload()
        expect(page.locator("h1")).to_have_text("Opinions on this device", timeout=30_000)
        assert not any("old" in name for name in page.evaluate("caches.keys()"))
