"""Keeping the audit log as it was written, and showing that it is."""

from django.db import connection

from federation.errors import ConferraError
from portal.audit.models import NO_DIGEST, Entry

_REFUSAL = "The audit log is append-only."
_POSTGRESQL_TRIGGER = f"""
CREATE OR REPLACE FUNCTION audit_refuses() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN RAISE integrity_constraint_violation USING MESSAGE = '{_REFUSAL}'; END $$;
CREATE OR REPLACE TRIGGER audit_forbids_changes BEFORE UPDATE OR DELETE OR TRUNCATE ON {Entry._meta.db_table}
EXECUTE FUNCTION audit_refuses()
"""


def forbid_changes() -> None:
    """Run at every start, since a migration that rebuilds a table drops its triggers."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute(_POSTGRESQL_TRIGGER)
            return
        for verb in ("update", "delete"):
            cursor.execute(
                f"CREATE TRIGGER IF NOT EXISTS audit_forbids_{verb} BEFORE {verb} ON {Entry._meta.db_table} "
                f"BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
            )


def verify(earlier_head: str = "") -> Entry | None:
    """The last entry of an unbroken chain.

    A chain that was cut short or hashed afresh is unbroken too. Only `earlier_head`, an entry's
    NUMBER:DIGEST that was kept elsewhere, shows that.
    """
    last, has_earlier_head = None, not earlier_head
    for number, entry in enumerate(Entry.objects.iterator(), 1):
        if entry.number != number:
            raise ConferraError(f"Entry {number} of the audit log is missing.")
        if entry.digest != entry.digest_after(last.digest if last else NO_DIGEST):
            raise ConferraError(f"Entry {number} of the audit log was changed.")
        last, has_earlier_head = entry, has_earlier_head or str(entry) == earlier_head
    if not has_earlier_head:
        raise ConferraError(f"The audit log does not hold {earlier_head}: it was cut short or rewritten.")
    return last
