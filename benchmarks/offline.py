"""The offline page in Chromium against the portal's own reading: agreement, size and time."""

import argparse
import json
import re
import shutil
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from federation.data.synthetic import is_synthetic
from federation.imaging.reader import read_image
from federation.messages import digest_of
from federation.models.inference import Model
from federation.models.portable.judge import FIELD
from tests.e2e.offline.driving import decoded, download, opinion_on
from tests.e2e.processes import CONFERRA, Process, finished


def compare(page: Page, model: Model, files: list[Path]) -> None:
    outcomes: Counter[str] = Counter()
    gaps, seconds = [0.0], []
    for file in files:
        own = opinion_on(page, data := file.read_bytes())
        if "refusal" in own or own["words"] == FIELD:
            outcomes[f"refused: {own.get('refusal', FIELD)}"] += 1
            continue
        [scan] = read_image(data).scans
        theirs = model.read(scan, synthetic=is_synthetic(data)).opinion
        is_same = (own["status"], own["words"]) == (theirs.status, theirs.statement or theirs.reason)
        outcomes[
            f"{theirs.status}, same words" if is_same else f"{theirs.status}, but offline {own['status']}"
        ] += 1
        if decoded(page, data)["sha256"] != digest_of(np.ascontiguousarray(scan.pixels).tobytes()):
            outcomes[f"OTHER PIXELS: {file.name}"] += 1
        if theirs.probabilities and "probabilities" in own:
            gaps += [abs(own["probabilities"][label] - p) for label, p in theirs.probabilities.items()]
        seconds.append(own["seconds"])
    for outcome, count in outcomes.most_common():
        print(f"{count:5} {outcome}")
    if seconds:
        print(f"Largest gap in a probability: {max(gaps):.5f}")
        print(f"Seconds an image: first {seconds[0]:.2f}, median {statistics.median(seconds):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, type=Path, help="a folder that `conferra simulate` wrote")
    parser.add_argument("--every", type=int, default=1, help="of the first folder, take only every Nth file")
    parser.add_argument("folders", nargs="+", type=Path, help="every file in each is given to the page")
    options = parser.parse_args()
    furnish = f"from tests.e2e.access.furnish import furnish; furnish({str(options.model.absolute())!r})"
    with (
        tempfile.TemporaryDirectory() as home,
        Process([*CONFERRA, "serve", "--port", "0"], home) as portal,
        sync_playwright() as playwright,
    ):
        portal.wait_for_text("Conferra is at")
        passwords = json.loads(finished(home, "shell", "-v0", "--command", furnish).stdout)["passwords"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=re.findall(r"http\S+", portal.output)[0])
        page.goto("/login/")
        page.get_by_label("Username").fill("clinician")
        page.get_by_label("Password").fill(passwords["clinician"])
        page.get_by_role("button", name="Log in").click()
        started = time.perf_counter()
        download(page)
        print(f"Export and download: {time.perf_counter() - started:.0f} s. {page.inner_text('#models p')}")
        model = Model.load(options.model)
        for position, folder in enumerate(options.folders):
            files = sorted(file for file in folder.rglob("*") if file.is_file())
            print(f"\n{folder}")
            compare(page, model, files[:: 1 if position else options.every])


if __name__ == "__main__":
    main()
