import hashlib
import io
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from PIL import Image

from federation.data.folders import list_folder
from federation.data.public import PublicSet, fetch_public_set
from federation.data.tasks import built_in_task
from federation.errors import ConferraError

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 8, 8), dtype=np.uint8)


def archive(images):
    file = io.BytesIO()
    labels = np.array([[0], [1], [1], [0], [1]])
    np.savez(
        file, train_images=images[:3], train_labels=labels[:3], test_images=images[3:], test_labels=labels[3:]
    )
    return file.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path != "/moved":
            self.send_response(302)
            self.send_header("Location", "/moved")
            self.end_headers()
            return
        body, fault = self.server.body, self.server.fault
        self.send_response(404 if fault == "missing" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write({"cut short": body[:100], "corrupt": body[::-1]}.get(fault, body))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.fault, server.requests = archive(IMAGES), None, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def public(server):
    url = f"http://127.0.0.1:{server.server_port}/set.npz?download=1"
    return PublicSet(url, hashlib.md5(server.body).hexdigest(), "xray-pneumonia", "Random pixels")


def entries(folder):
    return list_folder(folder, built_in_task("xray-pneumonia")).entries


def test_a_set_is_downloaded_once_and_unpacked(server, public, tmp_path, capsys):
    folder = tmp_path / "set"
    assert fetch_public_set(public, folder) == fetch_public_set(public, folder) == folder
    assert server.requests == ["/set.npz?download=1", "/moved"]
    found = entries(folder / "train") + entries(folder / "test")
    assert [entry.label for entry in found] == [0, 1, 1, 0, 1]
    assert np.array_equal([np.asarray(Image.open(entry.path)) for entry in found], IMAGES)
    output = capsys.readouterr()
    assert (output.out, "Downloading" in output.err) == ("", True)


@pytest.mark.parametrize("fault", ["missing", "cut short", "corrupt"])
def test_a_failed_download_leaves_nothing_and_can_be_done_by_hand(server, public, tmp_path, fault):
    server.fault = fault
    with pytest.raises(ConferraError) as failure:
        fetch_public_set(public, tmp_path)
    assert f"save it as {tmp_path / 'set.npz'}" in str(failure.value)
    assert {path.name for path in tmp_path.iterdir()} <= {".lock"}
    (tmp_path / "set.npz").write_bytes(server.body)
    assert len(entries(fetch_public_set(public, tmp_path) / "train")) == 3


def test_a_file_put_by_hand_is_checked(public, tmp_path):
    (tmp_path / "set.npz").write_bytes(b"half")
    with pytest.raises(ConferraError, match="checksum"):
        fetch_public_set(public, tmp_path)


def test_interrupted_unpacking_is_done_again_without_a_download(server, public, tmp_path, monkeypatch):
    save = Image.Image.save

    def interrupt_at_the_second(image, path, **options):
        if path.stem.endswith("1"):
            raise KeyboardInterrupt
        save(image, path, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Image.Image, "save", interrupt_at_the_second)
        fetch_public_set(public, tmp_path)
    assert len(entries(fetch_public_set(public, tmp_path) / "train")) == 3
    assert server.requests.count("/moved") == 1


def test_pickled_arrays_are_not_loaded(server, public, tmp_path):
    server.body = archive(IMAGES.astype(object))
    with pytest.raises(ConferraError, match="no plain arrays"):
        fetch_public_set(replace(public, md5=hashlib.md5(server.body).hexdigest()), tmp_path)
