import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

from tests.e2e.processes import CONFERRA, Demo, Process

DESKTOP = {"width": 1440, "height": 900}


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The synthetic demo with its three tasks live, on the quickest backbone."""
    command = [*CONFERRA, "demo", "--port", "0", "--hospitals", "3", "--architecture", "mobilenet"]
    with Process(command, tmp_path_factory.mktemp("demo")) as process:
        yield Demo.when_live(process)


# Playwright's event loop must be gone before tests that use Django's database in this thread.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def open_page(browser):
    """Logs in on a fresh page. The test fails if the page throws or breaks the content security policy."""
    contexts, errors = [], []

    def log_in(url, username, password, viewport=DESKTOP):
        contexts.append(browser.new_context(base_url=url, viewport=viewport))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.goto("/login/")
        page.get_by_label("Username").fill(username)
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Log in").click()
        page.get_by_role("button", name="Log out").wait_for()
        return page

    yield log_in
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def log_in(demo, open_page):
    return lambda role, viewport=DESKTOP: open_page(demo.url, role, demo.passwords[role], viewport)


@pytest.fixture
def assert_accessible():
    def check(page):
        tags = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]
        results = Axe().run(page, options={"runOnly": tags})
        assert results.violations_count == 0, results.generate_report()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), (
            "the page scrolls sideways"
        )

    return check
