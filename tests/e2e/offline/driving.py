"""What a clinician does on the offline page, and a look at its modules' own results."""

import base64

from playwright.sync_api import expect

PATIENT = {"timeout": 600_000}

_PRELUDE = """async (encoded) => {
    const { src } = document.querySelector("script[src$='offline/page.js']");
    const beside = (name) => import(new URL(name, src));
    const { fromBase64, sha256 } = await beside("bytes.js");
    const file = new File([fromBase64(encoded)], "image");
    const rules = JSON.parse(document.getElementById("setup").textContent).reading;
    try { %s } catch (error) { return { refusal: error.message }; }
}"""
_DECODE = """
    const { pixels, height, width, channels } = await (await beside("decoding.js")).decode(file, rules);
    return { shape: [height, width, channels], sha256: await sha256(pixels) };"""
_READ = """
    const copy = (await beside("store.js")).copyFor(document.getElementById("task").value);
    const started = performance.now();
    const { opinion } = await (await beside("reader.js")).read(file, copy, rules);
    return { ...opinion, maps: null, seconds: (performance.now() - started) / 1000 };"""


def decoded(page, data):
    return page.evaluate(_PRELUDE % _DECODE, base64.b64encode(data).decode())


def opinion_on(page, data):
    return page.evaluate(_PRELUDE % _READ, base64.b64encode(data).decode())


def download(page):
    page.goto("/offline/")
    page.get_by_role("button", name="Download").first.click()
    expect(page.locator("#asking:visible, #models .problem").first).to_be_visible(**PATIENT)
    page.wait_for_function("() => navigator.serviceWorker.controller")


def give(page, data):
    page.locator("#file").set_input_files({"name": "Roe.png", "mimeType": "image/png", "buffer": data})
    expect(page.locator("#room:visible, #unreadable:visible")).to_be_visible(timeout=60_000)
