from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from portal.accounts.access import for_roles, user_of
from portal.accounts.models import Role
from portal.audit.log import record
from portal.audit.models import Action
from portal.registry import versions
from portal.registry.api import TaskSerializer
from portal.registry.downloads import withholding
from portal.registry.evidence.overall import each_finding
from portal.registry.evidence.report import sections_of
from portal.registry.evidence.sources import Source, sources_of
from portal.registry.models import ModelVersion, Task
from portal.registry.plots import plot
from portal.registry.protocols import PROTOCOL_FIELDS, ProtocolSerializer
from portal.runs.options import changed_settings
from portal.web.errors import errors_as_messages
from portal.web.serializers import form_for


@for_roles(Role.ADMIN)
def task_list(request: HttpRequest) -> HttpResponse:
    tasks = Task.objects.prefetch_related("versions__hospital")
    trained_first = sorted(tasks, key=lambda task: not task.versions.all())
    return render(request, "registry/tasks.html", {"tasks": trained_first})


@for_roles(Role.ADMIN)
def new_task(request: HttpRequest) -> HttpResponse:
    form = form_for(TaskSerializer, request)
    if request.method == "POST" and form.is_valid():
        record(request, Action.CREATED, task := form.save())
        messages.success(request, f"Hospitals can now serve the task {task.name}.")
        return redirect("tasks")
    return render(request, "registry/new_task.html", {"form": form})


@for_roles(Role.ADMIN)
def edit_protocol(request: HttpRequest, name: str) -> HttpResponse:
    task = get_object_or_404(Task, name=name)
    form = ProtocolSerializer(task, request.POST) if request.method == "POST" else ProtocolSerializer(task)
    if request.method == "POST" and form.is_valid():
        record(request, Action.CHANGED, form.save(), "protocol")
        messages.success(request, f"Later runs of {task.name} follow the new protocol.")
        return redirect("tasks")
    context = {"task": task, "form": form, "shown": PROTOCOL_FIELDS[task.spec.modality]}
    return render(request, "registry/task_protocol.html", context)


@login_required
def model_page(request: HttpRequest, version_id: str) -> HttpResponse:
    finding, source = _source(request, version_id)
    version, card = source.version, source.version.card
    context = {
        "version": version,
        "card": card,
        "settings": changed_settings(card.plan),
        "all_findings": card.findings and each_finding(card),
        "finding": finding,
        "finding_name": source.finding,
        "sections": list(sections_of(source)),
        "withholding": withholding(version),
    }
    return render(request, "registry/model.html", context)


@login_required
def model_plot(request: HttpRequest, version_id: str, name: str) -> HttpResponse:
    for section in sections_of(_source(request, version_id)[1]):
        for each in section.all_plots():
            if each.name == name:
                # Not SVG, whose inline styles the content security policy forbids.
                return HttpResponse(plot(each.kind, each.curves, "png", dark=True), "image/png")
    raise Http404


def _source(request: HttpRequest, version_id: str) -> tuple[int, Source]:
    version = get_object_or_404(ModelVersion.objects.visible_to(user_of(request)), id=version_id)
    for finding, source in enumerate(sources_of(version, user_of(request))):
        if str(finding) == request.GET.get("finding", "0"):
            return finding, source
    raise Http404


@require_POST
@for_roles(Role.ADMIN)
def make_live(request: HttpRequest, version_id: str) -> HttpResponse:
    with errors_as_messages(request):
        versions.make_live(version := get_object_or_404(ModelVersion, id=version_id))
        record(request, Action.PROMOTED, version, version.task_id)
        where = f" at {version.hospital}" if version.hospital else ""
        messages.success(request, f"New opinions{where} now come from this model.")
        if not version.hospital:
            _name_exceptions(request, version.task)
    return redirect("model", version_id)


@require_POST
@for_roles(Role.ADMIN)
def retire(request: HttpRequest, version_id: str) -> HttpResponse:
    with errors_as_messages(request):
        versions.retire(version := get_object_or_404(ModelVersion, id=version_id))
        record(request, Action.ROLLED_BACK, version, f"at {version.hospital}")
        messages.success(request, f"{version.hospital} no longer uses this model.")
    return redirect("model", version_id)


@require_POST
@for_roles(Role.ADMIN)
def roll_back(request: HttpRequest, name: str) -> HttpResponse:
    with errors_as_messages(request):
        task = versions.roll_back(get_object_or_404(Task, name=name).name)
        record(request, Action.ROLLED_BACK, task, f"to {task.live_id or 'no model'}")
        messages.success(
            request, f"{task.live_id} is live again." if task.live_id else "No model is live now."
        )
        _name_exceptions(request, task)
    return redirect("tasks")


def _name_exceptions(request: HttpRequest, task: Task) -> None:
    if names := sorted(str(version.hospital) for version in task.own_live):
        messages.warning(request, f"These hospitals go on using their own models: {', '.join(names)}.")
