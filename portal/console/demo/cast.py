"""The demo's hospitals and accounts, which a second start finds again."""

from pathlib import Path
from typing import Literal

from django.db import transaction
from pydantic import BaseModel

from federation.errors import ConferraError
from federation.home import home, write_whole
from portal.accounts.models import Role, User
from portal.hospitals.models import Hospital


def _state_file() -> Path:
    return home("demo") / "state.json"


class DemoState(BaseModel):
    format: Literal[1] = 1
    port: int = 8000
    passwords: dict[str, str] = {}
    tokens: dict[str, str] = {}
    #: Task name to what its model was trained from.
    trained: dict[str, str] = {}

    @classmethod
    def load(cls) -> "DemoState":
        if _state_file().exists():
            return cls.model_validate_json(_state_file().read_bytes())
        if User.objects.exists():
            raise ConferraError(f"{home()} holds a real portal. Give the demo its own: set CONFERRA_HOME.")
        state = cls()
        state.save()
        return state

    def save(self) -> None:
        write_whole(_state_file(), self.model_dump_json().encode())


def demo_hospital(number: int) -> Hospital:
    return Hospital.objects.get_or_create(name=f"Demo hospital {chr(ord('A') + number)}")[0]


@transaction.atomic
def ensure_accounts(state: DemoState) -> None:
    accounts = {
        "admin": (Role.ADMIN, None),
        "clinician": (Role.CLINICIAN, demo_hospital(0)),
        "other_clinician": (Role.CLINICIAN, demo_hospital(1)),
        "operator": (Role.OPERATOR, demo_hospital(0)),
    }
    for username, (role, hospital) in accounts.items():
        user, is_new = User.objects.get_or_create(username=username, role=role, hospital=hospital)
        if is_new:
            state.passwords[username], state.tokens[username] = (
                user.reset_password(),
                user.issue_token("demo"),
            )
    state.save()
