"""The demo from start to Ctrl-C."""

import json
import time

from federation.errors import ConferraError
from federation.home import home, write_whole
from federation.plan import ArchitectureName, RunPlan
from federation.progress import progress_bar
from portal.audit.log import record
from portal.audit.models import Action
from portal.console.demo.cast import DemoState, ensure_accounts
from portal.console.demo.nodes import DemoNode, running_nodes
from portal.console.demo.sources import Source, deal_out
from portal.console.server import listen, prepared_portal, serving
from portal.console.stopping import wait_for
from portal.hospitals.models import Node
from portal.registry.models import Task

MAX_HOSPITALS = 26
POLL_SECONDS = 0.25


def run_demo(sources: list[Source], hospitals: int, architecture: ArchitectureName, port: int | None) -> None:
    summary_file = home() / "demo.json"
    with prepared_portal():
        state = DemoState.load()
        summary_file.unlink(missing_ok=True)
        listener = listen("127.0.0.1", state.port if port is None else port)
        state.port = listener.getsockname()[1]
        url = f"http://127.0.0.1:{state.port}"
        ensure_accounts(state)
        shares = {source.task.name: deal_out(source, hospitals) for source in sources}
        with running_nodes(url, shares, hospitals) as nodes, serving(listener) as server:
            print(f"Watch it train at {url} as admin, password {state.passwords['admin']}", flush=True)
            for source in sources:
                name, origin = source.task.name, f"{source.fingerprint(hospitals)} {architecture}"
                if state.trained.get(name) != origin or Task.objects.get(name=name).live_id is None:
                    _train(
                        RunPlan(task=source.task, architecture=architecture, population=source.population),
                        nodes,
                    )
                    state.trained[name] = origin
                    state.save()
            summary = {"url": url, "tokens": state.tokens, "passwords": state.passwords}
            write_whole(summary_file, json.dumps(summary, indent=1).encode())
            _announce(url, state, sources)
            wait_for(server)


def _train(plan: RunPlan, nodes: list[DemoNode]) -> None:
    # Imported once the nodes have started, so that they and the portal load torch at the same time.
    from portal.registry import versions
    from portal.runs import control
    from portal.runs.models import Run
    from portal.runs.progress import progress_of

    def wait() -> None:
        for node in nodes:
            node.check_alive()
        time.sleep(POLL_SECONDS)

    hospitals = [node.hospital for node in nodes]
    enrolled = Node.objects.filter(hospital__in=hospitals)
    while sum(node.is_online and plan.task.name in node.tasks for node in enrolled.all()) < len(nodes):
        wait()
    for interrupted in Run.objects.filter(task=plan.task.name, status__in=Run.ACTIVE):
        control.cancel(interrupted)
    run = control.start(plan, hospitals, quorum=len(hospitals), deadline_seconds=24 * 3600)
    record(None, Action.STARTED, run)
    with progress_bar() as show:
        while run.status == Run.Status.RUNNING or (run.status == Run.Status.PAUSED and not run.error):
            progress = progress_of(run)
            done = sum(100 if member.state == "done" else member.percent or 0 for member in progress.members)
            show(
                f"{plan.task.name}: {progress.phase.activity if progress.phase else 'Starting'}",
                done,
                100 * len(nodes),
            )
            wait()
            run.refresh_from_db()
    if run.model_version is None:
        problems = [f"{m.hospital}: {m.detail}" for m in progress_of(run).members if m.state == "failed"]
        raise ConferraError(" ".join([run.error or "The run was cancelled.", *problems]))
    if versions.make_live_unless_worse(run.model_version):
        record(None, Action.PROMOTED, run.model_version, run.task_id)
    else:
        print(f"Model {run.model_version} is worse on held-out patients than the live one, which stays live.")


def _announce(url: str, state: DemoState, sources: list[Source]) -> None:
    lines = [""]
    for task in Task.objects.filter(name__in=[source.task.name for source in sources]):
        if task.live:
            card = task.live.card
            lines.append(f"{task.name}: model {task.live_id} is live. {card.trained_on}")
    lines += ["", f"Open {url} and log in:"]
    lines += [f"  {username:<16} {password}" for username, password in state.passwords.items()]
    lines += [
        "",
        f"The clinician's upload page offers sample images, from {home('samples')}",
        "Ctrl-C stops the demo.",
    ]
    print("\n".join(lines), flush=True)
