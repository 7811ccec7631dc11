"""The wheel, installed outside the checkout, beside only the packages that it asks for."""

import re
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import Distribution, distribution
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement

from tests.e2e.processes import Demo, Process, finished

CHECKOUT = Path(__file__).parents[3]
TASK = "xray-pneumonia"
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
#: Nothing leads back to the checkout.
APART = {"PYTHONPATH": "", "PYTHONSAFEPATH": "1"}
#: Commands import much only when they need it. The export of graphs runs at the portal.
IMPORT_ALL_THEN_RUN = """
import importlib.util, pkgutil, runpy, sys, federation
assert not any(map(importlib.util.find_spec, ["django", "uvicorn", "captum", "onnx", "redis", "pytest"]))
for module in pkgutil.walk_packages(federation.__path__, "federation."):
    if not module.name.endswith((".__main__", ".portable.export")):
        importlib.import_module(module.name)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--wheel-dir", folder]
    subprocess.run([*PIP, "wheel", *options, CHECKOUT], check=True)
    return next(folder.glob("conferra-*.whl"))


def required_by(package, extras, seen):
    for needed in map(Requirement, package.requires or []):
        applies = not needed.marker or any(needed.marker.evaluate({"extra": each}) for each in ("", *extras))
        if applies and (key := (needed.name, frozenset(needed.extras))) not in seen:
            seen.add(key)
            yield (found := distribution(needed.name))
            yield from required_by(found, needed.extras, seen)


def install(wheel, folder, extras=()):
    """Gives the folder of commands. Dependencies are links to this environment's, which spares a torch."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    options = ["--no-deps", "--no-index", "--no-compile"]
    subprocess.run([*PIP, "--python", folder / "bin" / "python", "install", *options, wheel], check=True)
    installed = next(packages.glob("conferra-*.dist-info"))
    for package in required_by(Distribution.at(installed), extras, set()):
        for name in {line.split(",")[0].split("/")[0] for line in package.read_text("RECORD").splitlines()}:
            if name not in ("..", "__pycache__") and not (packages / name).exists():
                (packages / name).symlink_to(package.locate_file(name))
    return folder / "bin"


@pytest.fixture(scope="module")
def installed_demo(wheel, tmp_path_factory):
    commands = install(wheel, tmp_path_factory.mktemp("portal-install"), ["portal"])
    options = ["--port", "0", "--hospitals", "1", "--architecture", "edge", "--task", TASK]
    with Process(
        [commands / "conferra", "demo", *options], tmp_path_factory.mktemp("demo"), **APART
    ) as process:
        yield Demo.when_live(process)


def assert_page_and_its_files_are_served(url):
    with httpx.Client(trust_env=False, follow_redirects=True, timeout=60) as browser:
        page = browser.get(url).raise_for_status()
        files = re.findall(r'"(/static/[^"]+)"', page.text)
        assert files and all(browser.get(page.url.join(file)).status_code == 200 for file in files)


def test_it_holds_the_packages_templates_and_static_files_and_nothing_else(wheel):
    places = {
        "federation": "",
        "explain": "",
        "portal": "",
        "templates": "federation/",
        "static": "federation/",
    }
    wanted = {
        f"{inside}{file.relative_to(CHECKOUT).as_posix()}"
        for folder, inside in places.items()
        for file in (CHECKOUT / folder).rglob("*.*" if inside else "*.py")
    }
    held = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    licences = {name for name in held if name.endswith("/LICENSE")}
    assert held - licences == wanted
    assert licences and "portal/cases/migrations/0001_initial.py" in held


def test_its_demo_trains_and_gives_an_explained_opinion(installed_demo):
    api = installed_demo.api("clinician")
    sample = next((installed_demo.home / "samples" / TASK).glob("*pneumonia*"))
    case = (
        api.post("cases/", data={"task": TASK}, files={"image": sample.read_bytes()})
        .raise_for_status()
        .json()
    )
    assert case["probabilities"]["pneumonia"] > 0.5
    assert api.get(case["overlays"]["gradcam"]).content.startswith(b"\x89PNG")
    assert api.get(f"cases/{case['id']}/pdf/").content.startswith(b"%PDF")
    assert_page_and_its_files_are_served(f"{installed_demo.url}/login/")
    assert "Traceback" not in installed_demo.process.output


def test_the_base_install_runs_a_node_and_its_console(wheel, installed_demo, synthetic_folder, tmp_path):
    commands, home = install(wheel, tmp_path / "install"), tmp_path / "home"
    refusal = finished(home, "serve", program=[commands / "conferra"], status=1, **APART)
    assert "conferra[portal]" in refusal.stderr

    admin = installed_demo.api("admin")
    hospital = admin.post("hospitals/", json={"name": "Base"}).json()
    joining = [installed_demo.url, hospital["join_code"], "--task", TASK, "--data", synthetic_folder(TASK)]
    command = [commands / "python", "-c", IMPORT_ALL_THEN_RUN, commands / "conferra-node", "join", *joining]
    with Process([*command, "--allow-unmasked"], home, **APART) as node:
        node.wait_for_text("Waiting for work")
        settings = {"task": TASK, "architecture": "edge", "pixels": 64, "hospitals": [hospital["id"]]}
        run = f"runs/{admin.post('runs/', json=settings).json()['id']}/"
        node.wait_until(lambda: admin.get(run).json()["status"] != "running")
        assert admin.get(run).json()["status"] == "finished", node.output

    with Process([commands / "conferra-node", "console", "--port", "0"], home, **APART) as console:
        link = console.wait_until(lambda: re.search(r"hours:\n(\S+)", console.output))[1]
        assert_page_and_its_files_are_served(link)
