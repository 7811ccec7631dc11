from collections.abc import Iterable

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from portal.accounts.access import for_roles, user_of
from portal.accounts.models import Role
from portal.audit.log import record
from portal.audit.models import Action
from portal.hospitals import nodes
from portal.hospitals.api import HospitalSerializer
from portal.hospitals.counts import ByLabel, counts_of
from portal.hospitals.models import Hospital
from portal.registry.models import Task
from portal.web.addresses import portal_address
from portal.web.serializers import form_for


@for_roles(Role.ADMIN)
def hospital_list(request: HttpRequest) -> HttpResponse:
    form = form_for(HospitalSerializer, request)
    if request.method == "POST" and form.is_valid():
        record(request, Action.CREATED, hospital := form.save(), hospital.name)
        return _show_join_code(request, hospital)
    tasks = Task.objects.all()
    rows = [(hospital, _counts(hospital, tasks)) for hospital in Hospital.objects.select_related("node")]
    return render(request, "hospitals/list.html", {"form": form, "hospitals": rows})


@for_roles(Role.ADMIN, Role.OPERATOR)
def hospital_page(request: HttpRequest, hospital_id: int) -> HttpResponse:
    hospital = _visible_hospital(request, hospital_id)
    # Of a masked step's three exchanges only the update is of interest, unless another one went wrong.
    work = hospital.assignments.exclude(phase__stage__in=("offer", "reveal"), state="received")
    context = {
        "hospital": hospital,
        "counts_by_task": _counts(hospital, Task.objects.all()),
        "runs": hospital.runs.filter(ended=None),
        "assignments": work.select_related("phase__run").order_by("-phase_id")[:20],
    }
    return render(request, "hospitals/hospital.html", context)


@require_POST
@for_roles(Role.ADMIN, Role.OPERATOR)
def join_code(request: HttpRequest, hospital_id: int) -> HttpResponse:
    return _show_join_code(request, _visible_hospital(request, hospital_id))


@require_POST
@for_roles(Role.ADMIN, Role.OPERATOR)
def revoke(request: HttpRequest, hospital_id: int) -> HttpResponse:
    nodes.revoke(hospital := _visible_hospital(request, hospital_id))
    record(request, Action.REVOKED, hospital, "node")
    messages.success(request, "The node can no longer connect.")
    return redirect("hospital", hospital_id)


def _counts(hospital: Hospital, tasks: Iterable[Task]) -> dict[str, ByLabel | None]:
    return counts_of(hospital.node, tasks) if hospital.node_or_none else {}


def _visible_hospital(request: HttpRequest, hospital_id: int) -> Hospital:
    return get_object_or_404(Hospital.objects.visible_to(user_of(request)), id=hospital_id)


def _show_join_code(request: HttpRequest, hospital: Hospital) -> HttpResponse:
    command = nodes.join_command(portal_address(request), nodes.issue_join_code(hospital))
    record(request, Action.ISSUED, hospital, "join code")
    return render(
        request,
        "hospitals/join.html",
        {"hospital": hospital, "command": command, "tasks": Task.objects.all()},
    )
