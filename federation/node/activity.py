"""What the worker is doing, for other processes to read."""

import time

from pydantic import BaseModel

from federation.node.record import record
from federation.protocol import HEARTBEAT_SECONDS


class Activity(BaseModel):
    running: bool = False
    #: Empty while the worker is idle.
    doing: str = ""
    percent: int = 0
    run: int | None = None
    #: Why it cannot work, or why it stopped.
    trouble: str = ""
    at: float = 0


def publish(activity: Activity) -> None:
    stamped = activity.model_copy(update={"at": time.time()})
    with record() as db:
        db.execute("REPLACE INTO worker VALUES (1, ?)", [stamped.model_dump_json()])


def current() -> Activity:
    row = record().execute("SELECT fields FROM worker").fetchone()
    activity = Activity.model_validate_json(row["fields"]) if row else Activity()
    # A worker that was killed could not say so.
    was_killed = activity.running and time.time() - activity.at > 6 * HEARTBEAT_SECONDS
    return Activity() if was_killed else activity
