"""An S3 server on loopback: SeaweedFS if its `weed` is on the PATH, or else moto's."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def _free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


class S3Server:
    """`new_bucket()` returns the environment that makes Conferra's commands use an empty bucket."""

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="conferra-s3-"))
        self.port, *others = _free_ports(8)
        self.url, self.keys = f"http://127.0.0.1:{self.port}", (secrets.token_hex(8), secrets.token_hex(16))
        self.client = boto3.client(
            "s3",
            endpoint_url=self.url,
            region_name="us-east-1",
            aws_access_key_id=self.keys[0],
            aws_secret_access_key=self.keys[1],
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )
        moto = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.port)]
        command = self._seaweed(others) if shutil.which("weed") else moto
        with (log := self.folder / "log").open("wb") as output:
            streams = {"stdout": output, "stderr": output}
            self.process = subprocess.Popen(command, env=os.environ | {"MOTO_SERVICE": "s3"}, **streams)
        while self.process.poll() is None:
            with suppress(BotoCoreError, ClientError):
                self.client.list_buckets()
                return self
            time.sleep(0.1)
        raise RuntimeError(log.read_text())

    def _seaweed(self, ports):
        keys = dict(zip(("accessKey", "secretKey"), self.keys, strict=True))
        identity = {"name": "portal", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
        options = dict(zip([*names, "s3.port.grpc"], ports, strict=True)) | {
            "dir": self.folder,
            "ip": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 1000,
            "filer.localSocket": self.folder / "filer.sock",
            "s3.localSocket": self.folder / "s3.sock",
            "s3.config": self.folder / "s3.json",
            "s3.port": self.port,
            "s3.port.iceberg": 0,
        }
        return ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]

    def new_bucket(self):
        self.bucket = f"conferra-{secrets.token_hex(4)}"
        self.client.create_bucket(Bucket=self.bucket)
        return {
            "CONFERRA_S3_URL": f"{self.url}/{self.bucket}",
            "CONFERRA_S3_ACCESS_KEY": self.keys[0],
            "CONFERRA_S3_SECRET_KEY": self.keys[1],
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def names(self):
        """Of all that the newest bucket holds."""
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket)
        return {entry["Key"] for page in pages for entry in page.get("Contents", ())}

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)
