from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from portal.accounts.access import for_roles
from portal.accounts.models import Role
from portal.audit.log import record
from portal.audit.models import Action
from portal.registry import versions
from portal.registry.api import TaskSerializer
from portal.registry.downloads import withholding
from portal.registry.models import ModelVersion, Task
from portal.web.errors import errors_as_messages
from portal.web.serializers import form_for


@for_roles(Role.ADMIN)
def task_list(request: HttpRequest) -> HttpResponse:
    return render(request, "registry/tasks.html", {"tasks": Task.objects.prefetch_related("versions")})


@for_roles(Role.ADMIN)
def new_task(request: HttpRequest) -> HttpResponse:
    form = form_for(TaskSerializer, request)
    if request.method == "POST" and form.is_valid():
        record(request, Action.CREATED, task := form.save())
        messages.success(request, f"Hospitals can now serve the task {task.name}.")
        return redirect("tasks")
    return render(request, "registry/new_task.html", {"form": form})


@login_required
def model_page(request: HttpRequest, version_id: str) -> HttpResponse:
    version = get_object_or_404(ModelVersion, id=version_id)
    card = version.card
    rows = zip(card.plan.task.labels, card.evidence.confusion, card.decision.verdict_from, strict=True)
    context = {"version": version, "card": card, "rows": rows, "withholding": withholding(version)}
    return render(request, "registry/model.html", context)


@require_POST
@for_roles(Role.ADMIN)
def make_live(request: HttpRequest, version_id: str) -> HttpResponse:
    with errors_as_messages(request):
        versions.make_live(version := get_object_or_404(ModelVersion, id=version_id))
        record(request, Action.PROMOTED, version, version.task_id)
        messages.success(request, "New opinions now come from this model.")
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
    return redirect("tasks")
