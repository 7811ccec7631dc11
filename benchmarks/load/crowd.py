"""Nodes in a plain and then a masked step, open dashboards and uploads, all at once."""

import asyncio
import multiprocessing
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import httpx
import torch
import uvloop

from benchmarks.load import people
from benchmarks.load.nodes import LightNode, update_of
from benchmarks.load.portal import RECIPE, TASK, Portal, logged_in, release_connections, with_token
from benchmarks.load.timing import LoadError, Notes, Visitor, spread
from benchmarks.sets import print_header, print_row
from federation.data.synthetic import draw, synthetic_png
from federation.messages import encode
from federation.strategies.base import Step
from federation.strategies.catalogue import strategy_for
from federation.strategies.census import Census
from portal.accounts.models import Role, User
from portal.cases.models import Case
from portal.hospitals.models import Node
from portal.hospitals.nodes import issue_join_code
from portal.runs.models import Assignment, Phase, Run
from portal.runs.steps import read_exchange
from portal.storage import store

NODE_PROCESSES = 2
LOOK_SECONDS = 0.25
PATIENCE_SECONDS = 600

_forks = multiprocessing.get_context("fork")
_training, _ended, _failed = _forks.Event(), _forks.Event(), _forks.Event()

#: A URL, and the headers of someone who is logged in there.
Login = tuple[str, dict[str, str]]


def measure(portal: Portal, dashboards: int, clinicians: int) -> list[str]:
    members = [(portal.url(n), each.id, issue_join_code(each)) for n, each in enumerate(portal.hospitals)]
    admins = User.objects.bulk_create(User(username=f"admin-{n}", role=Role.ADMIN) for n in range(dashboards))
    watchers = [(portal.url(n), logged_in(admin)) for n, admin in enumerate(admins)]
    uploaders = [(portal.url(n), with_token(_clinician(portal, n))) for n in range(clinicians)]
    jobs = [partial(_nodes, members[n::NODE_PROCESSES]) for n in range(NODE_PROCESSES)]
    jobs.append(partial(_people, watchers, uploaders))
    notes, steps = Notes(), []
    release_connections()
    with ProcessPoolExecutor(len(jobs), _forks) as pool:
        clients = [pool.submit(_in_own_process, job) for job in jobs]
        try:
            _wait_until(lambda: sum(node.is_online for node in Node.objects.all()) == len(members))
            _training.set()
            steps = [_step(portal, masked=masked) for masked in (False, True)]
            if offline := sum(not node.is_online for node in Node.objects.all()):
                raise LoadError(f"{offline} nodes are shown as offline.")
        except LoadError as error:
            notes.faults.append(str(error))
        finally:
            _ended.set()
        for client in clients:
            notes.add(client.result())
    faults = sorted(set(notes.faults)) + _lost_cases(notes.cases) + _logged_errors(portal)
    _report(portal, notes, steps)
    print(
        "Faults were found.\n"
        if faults
        else f"No error. Both totals are exact, and all {len(notes.cases)} cases have their opinion.\n"
    )
    return faults


def _clinician(portal: Portal, number: int) -> User:
    hospital = portal.hospitals[number % len(portal.hospitals)]
    return User.objects.create(username=f"uploader-{number}", role=Role.CLINICIAN, hospital=hospital)


Clients = list[Coroutine[Any, Any, None]]


def _nodes(
    members: list[tuple[str, int, str]], notes: Notes, ended: asyncio.Event
) -> tuple[Clients, Clients]:
    return [LightNode(*member, notes).live() for member in members], []


def _people(
    watchers: list[Login], uploaders: list[Login], notes: Notes, ended: asyncio.Event
) -> tuple[Clients, Clients]:
    async def upload(login: Login, seed: int) -> None:
        image = synthetic_png(draw(TASK, "normal", seed).pixels)
        while not (_training.is_set() or ended.is_set()):
            await asyncio.sleep(LOOK_SECONDS)
        await people.upload(Visitor(*login, notes), image, ended)

    watching = [people.watch_dashboard(Visitor(*login, notes)) for login in watchers]
    return watching, [upload(login, seed) for seed, login in enumerate(uploaders)]


def _in_own_process(make: Callable[[Notes, asyncio.Event], tuple[Clients, Clients]]) -> Notes:
    """`make` gives the clients that are cut off at the end, and those that end by themselves."""
    notes, ended = Notes(), asyncio.Event()

    async def noting_faults(client: Coroutine[Any, Any, None]) -> None:
        try:
            await client
        except Exception as error:
            notes.faults.append(repr(error))
            _failed.set()

    async def run() -> None:
        endless, finite = (
            [asyncio.create_task(noting_faults(each)) for each in some] for some in make(notes, ended)
        )
        await asyncio.to_thread(_ended.wait)
        ended.set()
        for task in endless:
            task.cancel()
        await asyncio.gather(*endless, *finite, return_exceptions=True)

    uvloop.run(run())
    return notes


def _step(portal: Portal, *, masked: bool) -> list[object]:
    """A run as far as its first total, with no hospital to spare. Gives a row of the table."""
    hospitals, used = len(portal.hospitals), portal.usage()
    settings = RECIPE | {"task": TASK, "secure_aggregation": masked, "quorum": hospitals}
    with httpx.Client(
        base_url=f"{portal.url(0)}/api/v1/", headers=with_token(portal.admin), timeout=60, trust_env=False
    ) as api:
        run = Run.objects.get(id=api.post("runs/", json=settings).raise_for_status().json()["id"])
        following = run.phases.exclude(step=Census.name)
        _wait_until(lambda: _is_running(run) and following.exists())
        _check_total(run, asked := following[0], portal)
        seconds = sum(now[0] - used[name][0] for name, now in portal.usage().items())
        api.post(f"runs/{run.id}/cancel/").raise_for_status()
    done = run.phases.filter(number__lt=asked.number)
    if Assignment.objects.filter(phase__in=done, state=Assignment.State.RECEIVED).count() != hospitals * len(
        done
    ):
        raise LoadError("An exchange closed without every hospital's answer.")
    took = (max(phase.closed for phase in done if phase.closed) - run.created).total_seconds()
    return [
        "masked" if masked else "plain",
        len(done),
        f"{took:.1f} s",
        f"{took / len(done):.1f} s",
        f"{seconds:.1f} s",
    ]


def _is_running(run: Run) -> bool:
    run.refresh_from_db()
    if run.status != Run.Status.RUNNING:
        raise LoadError(f"The run is {run.status}: {run.error}")
    return True


def _check_total(run: Run, following: Phase, portal: Portal) -> None:
    """The hub keeps no total, but its next question is made of it: means, deviations and counts."""
    strategy = strategy_for(run.plan)
    blank = (first := strategy.begin({})).request.blank(run.plan)
    updates = [update_of(hospital.id, blank.tensors()) for hospital in portal.hospitals]
    total = blank.from_tensors(
        {name: torch.stack([each[name] for each in updates]).sum(0) for name in updates[0]}
    )
    expected = strategy.advance(first, total)
    assert isinstance(expected, Step)
    if encode(read_exchange(following).step.request.tensors()) != encode(expected.request.tensors()):
        raise LoadError("The hub's total is not the sum of the updates.")


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if _failed.wait(LOOK_SECONDS) or time.monotonic() > deadline:
            raise LoadError("A client failed, or the portal made no progress.")


def _lost_cases(answered: list[str]) -> list[str]:
    cases = Case.objects.prefetch_related("images")
    whole = {
        str(case.id)
        for case in cases
        if case.opinion.probabilities
        and [store().exists(image.path) for image in case.images.all()] == [True]
    }
    if whole == set(answered) and len(cases) == len(answered):
        return []
    return [f"{len(answered)} uploads were answered, {len(cases)} are stored, and {len(whole)} are whole."]


def _logged_errors(portal: Portal) -> list[str]:
    outputs = {name: process.output for name, process in portal.processes.items()}
    return [
        f"{name} logged:\n{text[-2000:]}"
        for name, text in outputs.items()
        if "ERROR" in text or "Traceback" in text
    ]


def _report(portal: Portal, notes: Notes, steps: list[list[object]]) -> None:
    print_header("request", "count", "median", "95th", "worst")
    for name, seconds in sorted(notes.seconds.items()):
        print_row(name, f"{len(seconds):,}", *spread(seconds))
    print()
    print_header("step", "exchanges", "time", "each", "portal's processor time")
    for row in steps:
        print_row(*row)
    print()
    print_header("process", "peak memory")
    for name, (_, megabytes) in portal.usage().items():
        print_row(name, f"{megabytes:,.0f} MB")
    print()
