from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from federation.errors import ConferraError
from federation.home import sole_use


class Command(BaseCommand):
    help = "Move this home's stored files into the bucket at CONFERRA_S3_URL. Stop the portal first."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        from portal.console.database import bring_up_to_date, require_database
        from portal.stores.moving import move_into_bucket

        if not settings.BUCKET:
            raise ConferraError("Set CONFERRA_S3_URL, CONFERRA_S3_ACCESS_KEY and CONFERRA_S3_SECRET_KEY.")
        require_database()
        with sole_use(settings.PORTAL_HOME, "portal"):
            bring_up_to_date()
            for done, total in move_into_bucket():
                if done % 100 == 0 or done == total:
                    print(f"Moved {done:,} of {total:,} files.", flush=True)
        print("The bucket holds the portal's files. Start the portal with the same CONFERRA_S3_ variables.")
