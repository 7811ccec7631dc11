import secrets
from contextlib import contextmanager

import httpx

from federation import protocol
from federation.privacy.identity import Identity, new_secret
from tests.e2e.processes import wait_for

TASK = "xray-pneumonia"


@contextmanager
def waiting_run(portal):
    """A run whose one node never answers, so that its first phase stays open."""
    admin, credential = portal.api("admin"), secrets.token_urlsafe(32)
    hospital = admin.post("hospitals/", json={"name": f"Hospital {secrets.token_hex(4)}"}).json()
    keys = Identity(new_secret()).public.model_dump()
    headers = {protocol.VERSION_HEADER: protocol.VERSION, "Authorization": f"Bearer {credential}"}
    with httpx.Client(base_url=f"{portal.url}/node/", headers=headers, trust_env=False, timeout=60) as node:
        node.post("enrol", json={"code": hospital["join_code"], "credential": credential, "keys": keys})
        node.post("heartbeat", json={"tasks": [TASK]}).raise_for_status()
        plan = {"task": TASK, "architecture": "edge", "hospitals": [hospital["id"]]}
        run = admin.post("runs/", json=plan).raise_for_status().json()["id"]
        wait_for(lambda: node.get("work").json()["work"])
    try:
        yield run
    finally:
        admin.post(f"runs/{run}/cancel/")
        admin.post(f"hospitals/{hospital['id']}/revoke/")
