from typing import Any

from django.core.management import BaseCommand


class Command(BaseCommand):
    help = "Move the database of the stopped portal in $CONFERRA_HOME to the empty one at DATABASE_URL."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        from portal.console.moving import move_database

        old = move_database()
        print(f"The database is in PostgreSQL. {old} still holds cases: delete it once the portal works.")
