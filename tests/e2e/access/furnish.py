"""Gives a new portal a hospital, its people and a live model, and prints their secrets."""

import json
from pathlib import Path

from federation.models.bundle import load_bundle
from portal.accounts.models import Role, User
from portal.hospitals.models import Hospital
from portal.registry import versions


def furnish(model_folder):
    versions.make_live(versions.register(load_bundle(Path(model_folder))[1]))
    hospital = Hospital.objects.create(name="Hospital A")
    people = [
        User(username="clinician", role=Role.CLINICIAN, hospital=hospital),
        User(username="careful", role=Role.CLINICIAN, hospital=hospital),
    ]
    passwords = {user.username: user.reset_password() for user in people}
    tokens = {user.username: user.issue_token("test") for user in User.objects.all()}
    print(json.dumps({"passwords": passwords, "tokens": tokens}))
