from dataclasses import asdict
from functools import partial
from typing import Any

from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from federation.methods import METHODS
from federation.plan import Recipe
from portal.accounts.access import for_roles, user_of
from portal.accounts.models import Role, User
from portal.audit.log import record
from portal.audit.models import Action
from portal.hospitals.counts import counts_of
from portal.hospitals.models import Hospital, Node
from portal.hospitals.nodes import DASHBOARDS
from portal.registry.models import ModelVersion, Task
from portal.runs import control
from portal.runs.api import NewRunSerializer, chosen_hospital
from portal.runs.charts import charts_of
from portal.runs.models import Run
from portal.runs.options import strategies_for, strategies_using
from portal.runs.progress import UNSHOWN_OF_NODES, progress_of
from portal.web.errors import errors_as_messages
from portal.web.renderings import render_live
from portal.web.serializers import form_for
from portal.web.sockets import PageConsumer

_MAIN_FIELDS = ("architecture", "hospitals", "population", "quorum", "deadline_seconds", "approval_seconds")
_PRIVACY_FIELDS = ("secure_aggregation", "epsilon", "delta")


class DashboardConsumer(PageConsumer):
    def group_for(self, user: User) -> str | None:
        return DASHBOARDS if user.role in (Role.ADMIN, Role.OPERATOR) else None


@for_roles(Role.ADMIN)
def dashboard(request: HttpRequest) -> HttpResponse:
    return render_live(request, "runs/dashboard.html", partial(_overview, request.GET.get("page")))


def _overview(page: str | None) -> dict[str, Any]:
    runs = Run.objects.select_related("task", "model_version__task__live")
    hospitals = list(Hospital.objects.select_related("node").defer(*UNSHOWN_OF_NODES))
    nodes = [hospital.node for hospital in hospitals if hospital.node_or_none]
    shown = runs.filter(status__in=Run.ACTIVE).order_by("id") or runs[:1]
    return {
        "hospitals": hospitals,
        "nodes": len(nodes),
        "online": sum(node.is_online for node in nodes),
        "live_models": ModelVersion.objects.live().count(),
        "shown": [(progress, charts_of(progress)) for progress in map(progress_of, shown)],
        "page": Paginator(runs, 20).get_page(page),
    }


@for_roles(Role.ADMIN)
def new_run(request: HttpRequest) -> HttpResponse:
    form = form_for(NewRunSerializer, request)
    if request.method == "POST" and form.is_valid():
        with errors_as_messages(request):
            record(request, Action.STARTED, run := form.save())
            return redirect("run", run.id)
    tasks = Task.objects.all()
    form.fields["task"].initial = next((task.name for task in tasks if control.serving(task.name)), None)
    # After a refusal the form must show what was typed, not what it was validated into.
    form._data = form.get_initial()  # type: ignore[attr-defined]
    groups = {
        "main": [form[name] for name in _MAIN_FIELDS],
        "privacy": [form[name] for name in _PRIVACY_FIELDS],
        "settings": [
            (field, strategies_using(field.name))
            for field in form
            if field.name not in ("task", "strategy", *_MAIN_FIELDS, *_PRIVACY_FIELDS)
        ],
        "patients": [
            (node.hospital, counts_of(node, tasks))
            for node in Node.objects.select_related("hospital").order_by("hospital__name")
        ],
        "recipes": [Recipe(strategy=name) for name in METHODS],
        "choices": {
            "strategies": {task.name: strategies_for(task.spec) for task in tasks},
            "methods": {name: asdict(method) for name, method in METHODS.items()},
        },
    }
    return render(request, "runs/new.html", {"form": form, **groups})


@for_roles(Role.ADMIN)
def run_page(request: HttpRequest, run_id: int) -> HttpResponse:
    def context() -> dict[str, Any]:
        progress = progress_of(get_object_or_404(Run, id=run_id))
        return {"progress": progress, "charts": charts_of(progress)}

    return render_live(request, "runs/run.html", context)


@require_POST
@for_roles(Role.ADMIN)
def add_hospital(request: HttpRequest, run_id: int) -> HttpResponse:
    with errors_as_messages(request):
        run, hospital = get_object_or_404(Run, id=run_id), chosen_hospital(request, request.POST)
        control.add_hospital(run, hospital)
        record(request, Action.CHANGED, run, f"added {hospital}")
    return redirect("run", run_id)


@require_POST
@for_roles(Role.ADMIN, Role.OPERATOR)
def withdraw(request: HttpRequest, run_id: int) -> HttpResponse:
    with errors_as_messages(request):
        run, hospital = get_object_or_404(Run, id=run_id), chosen_hospital(request, request.POST)
        control.withdraw(run, hospital)
        record(request, Action.CHANGED, run, f"withdrew {hospital}")
    own = user_of(request).hospital_id
    return redirect("hospital", own) if own else redirect("run", run_id)


@require_POST
@for_roles(Role.ADMIN)
def control_run(request: HttpRequest, run_id: int, verb: str) -> HttpResponse:
    if verb not in control.ACTIONS:
        raise Http404
    with errors_as_messages(request):
        control.ACTIONS[verb](run := get_object_or_404(Run, id=run_id))
        record(request, Action.CHANGED, run, verb)
    return redirect("run", run_id)
