"""The runs that the hub has announced, and whether each may go on here."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

from federation.errors import ConferraError
from federation.node.record import record
from federation.node.state import NodeState
from federation.plan import RunPlan
from federation.protocol import ActiveRun


class Standing(StrEnum):
    WAITING = "waiting for approval"
    APPROVED = "approved"
    REFUSED = "refused"
    UNASKED = "allowed by the standing policy"
    #: No approval would help: the task is not served, or is served only in private runs.
    RULED_OUT = "ruled out by the standing policy"


@dataclass(frozen=True)
class KnownRun:
    #: Stands for the hub, the run and its whole plan. A decision holds for nothing else.
    key: str
    run: int
    plan: RunPlan
    #: The numbers in one update, for the phases whose size follows from the plan.
    sizes: dict[str, int]
    seen: datetime
    #: As the worker last heard from the hub.
    active: bool
    standing: Standing
    decided: datetime | None
    decided_by: str


def key_of(state: NodeState, run: ActiveRun) -> str:
    named = f"{state.hub_key} {run.run} {run.started.timestamp()} {run.plan.model_dump_json()}"
    return hashlib.sha256(named.encode()).hexdigest()[:32]


def note(state: NodeState, runs: Sequence[ActiveRun], sizes: Callable[[RunPlan], dict[str, int]]) -> None:
    """These are all the active runs."""
    by_key = {key_of(state, run): run for run in runs}
    before = {row["key"] for row in record().execute("SELECT key FROM runs WHERE active")}
    if before == by_key.keys():
        return
    rows = [
        [key, state.hub_key, run.run, run.plan.model_dump_json(), json.dumps(sizes(run.plan)), _now()]
        for key, run in by_key.items()
        if key not in before
    ]
    with record() as db:
        db.executemany("UPDATE runs SET active = 0 WHERE key = ?", [[key] for key in before - by_key.keys()])
        db.executemany(
            "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, 1, NULL, NULL, '') "
            "ON CONFLICT DO UPDATE SET active = 1",
            rows,
        )


def active(state: NodeState) -> list[KnownRun]:
    rows = record().execute("SELECT * FROM runs WHERE hub = ? AND active = 1 ORDER BY run", [state.hub_key])
    return [_known(state, row) for row in rows]


def runs(limit: int = 50) -> list[KnownRun]:
    """The active ones, then the latest that have ended."""
    state = NodeState.load()
    query = "SELECT * FROM runs WHERE hub = ? ORDER BY active DESC, rowid DESC LIMIT ?"
    return [_known(state, row) for row in record().execute(query, [state.hub_key, limit])]


def find(run: int) -> KnownRun:
    state = NodeState.load()
    query = "SELECT * FROM runs WHERE hub = ? AND run = ? ORDER BY active DESC, rowid DESC"
    row = record().execute(query, [state.hub_key, str(run)]).fetchone()
    if row is None:
        raise ConferraError(f"This node knows no run {run}. It hears of runs only while it is working.")
    return _known(state, row)


def standing_of(state: NodeState, run: ActiveRun) -> Standing:
    row = record().execute("SELECT decision FROM runs WHERE key = ?", [key_of(state, run)]).fetchone()
    return _standing(state, run.plan, row and row["decision"])


def decide(key: str, approve: bool, by: str) -> None:
    """Either decision replaces the other, also while the run is under way."""
    decision = Standing.APPROVED if approve else Standing.REFUSED
    with record() as db:
        changed = db.execute(
            "UPDATE runs SET decision = ?, decided = ?, decided_by = ? WHERE key = ? AND active",
            [decision.name, _now(), by, key],
        )
    if not changed.rowcount:
        raise ConferraError("That run has ended, or its plan is no longer the one that was shown.")


def _standing(state: NodeState, plan: RunPlan, decision: str | None) -> Standing:
    allowed = state.permissions_for(plan.task.name)
    if plan.task.name not in state.tasks or (allowed.only_private and plan.epsilon is None):
        return Standing.RULED_OUT
    if decision:
        return Standing[decision]
    return Standing.UNASKED if allowed.starts_unasked(plan) else Standing.WAITING


def _known(state: NodeState, row: sqlite3.Row) -> KnownRun:
    plan = RunPlan.model_validate_json(row["plan"])
    return KnownRun(
        row["key"],
        row["run"],
        plan,
        json.loads(row["sizes"]),
        datetime.fromisoformat(row["seen"]),
        bool(row["active"]),
        _standing(state, plan, row["decision"]),
        row["decided"] and datetime.fromisoformat(row["decided"]),
        row["decided_by"],
    )


def _now() -> str:
    return datetime.now(UTC).isoformat()
