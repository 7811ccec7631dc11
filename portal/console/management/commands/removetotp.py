from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from federation.errors import ConferraError
from portal.accounts import totp
from portal.accounts.models import User
from portal.console.database import require_database


class Command(BaseCommand):
    help = "Turn off two-step login for someone who has lost their authenticator, such as the only admin."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("username")

    def handle(self, *args: Any, username: str, **options: Any) -> None:
        require_database()
        user = User.objects.filter(username__iexact=username).first()
        if user is None or totp.device_of(user) is None:
            raise ConferraError(f"No account named {username} has two-step login.")
        totp.turn_off(None, user)
        print(f"{user} now logs in without a code.")
