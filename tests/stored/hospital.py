"""The node in a stored home: a small archive with a person's work in it, and what its commands printed."""

import shutil
import sqlite3
import zipfile
from contextlib import closing

from federation.node.console.password import Password
from tests.e2e.processes import NODE, finished

FILES = ("*.json", "*.sqlite3", "archive/*.sqlite3", "archive/copies/*/*", "console/*.json")


def furnish(node, task, share):
    """In place of the demo's archive, which is too large to keep."""
    shutil.rmtree(node / "archive")
    with zipfile.ZipFile(export := node / "export.zip", "w") as archive:
        for number, image in enumerate(sorted(share.rglob("*.png"))[:4]):
            archive.write(image, f"normal/synthetic-{number}.png")
    _printed(node, "import", "--task", task, export)
    with closing(sqlite3.connect(node / "archive" / "archive.sqlite3", isolation_level=None)) as database:
        database.execute("UPDATE sources SET place = '/srv/export.zip', name = '/srv/export.zip'")
    _printed(node, "label", "1", "pneumonia")
    _printed(node, "reject", "2")
    _printed(node, "withdraw", "--yes", images(node, task)[2][3])
    _printed(node, "pacs", "archive", "FILMS", task)
    (node / "console").mkdir(exist_ok=True)
    (node / "console" / "password.json").write_text(Password(hashed="scrypt:1:1:1$a$b").model_dump_json())


def images(node, task):
    """Number, state, label, pseudonym and path."""
    return [line.split("\t")[:5] for line in _printed(node, "images", "--task", task).splitlines()]


def contents(node, task):
    return {
        "images": images(node, task),
        "withdrawn": _printed(node, "withdraw", "--list"),
        "sent": _printed(node, "sent", "--json", "--run", "1"),
        "has_inbox": "FILMS" in _printed(node, "pacs"),
    }


def _printed(node, *arguments):
    return finished(node, *arguments, program=NODE, TZ="UTC").stdout
