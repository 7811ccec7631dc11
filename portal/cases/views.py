from uuid import UUID

from django.conf import settings
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from explain.overlays import DEFAULT_OPACITY, legend_colours
from federation.data.tasks import TaskKind
from federation.imaging.limits import MAX_FILE_BYTES
from federation.imaging.zips import MAX_FILES, MAX_UNPACKED_BYTES
from federation.methods import StrategyName
from federation.models.card import RESEARCH_NOTICE
from federation.reports import values
from federation.reports.marks import MARKS_EXPLAINED
from portal.accounts.access import for_roles, user_of
from portal.accounts.models import Role
from portal.audit.log import record
from portal.audit.models import Action
from portal.cases import agreement, applicable, samples
from portal.cases.intake import MAX_REGIONS
from portal.cases.models import Case
from portal.cases.pictures import png_response
from portal.cases.regions import may_be_marked
from portal.cases.worklist import worklist
from portal.registry.models import Task
from portal.web.pages import LongPaginator

PAGE_SIZE = 25
WEEKS_A_PAGE = 100


@for_roles(Role.CLINICIAN)
def worklist_page(request: HttpRequest) -> HttpResponse:
    search, order = request.GET.get("search", "")[:200], request.GET.get("order", "urgency")
    page = LongPaginator(worklist(user_of(request), search, order), PAGE_SIZE).get_page(
        request.GET.get("page")
    )
    record(request, Action.VIEWED, "worklist")
    return render(request, "cases/worklist.html", {"page": page, "search": search, "order": order})


@for_roles(Role.CLINICIAN)
def upload_page(request: HttpRequest) -> HttpResponse:
    hospital = user_of(request).hospital
    context = {
        "tasks": [
            (task, samples.offered(task.name), values.asked_by(version.card.plan))
            for task in Task.objects.all()
            if (version := task.live_for(hospital))
        ],
        "max_files": MAX_FILES,
        "max_file_bytes": MAX_FILE_BYTES,
        "max_zip_bytes": MAX_UNPACKED_BYTES,
        "max_regions": MAX_REGIONS,
        "retention_days": settings.CASE_RETENTION_DAYS,
    }
    return render(request, "cases/upload.html", context)


@for_roles(Role.CLINICIAN)
def sample_file(request: HttpRequest, task_name: str, number: int) -> HttpResponse:
    return HttpResponse(_sample(task_name, number).read(), content_type="application/octet-stream")


@for_roles(Role.CLINICIAN)
def sample_thumbnail(request: HttpRequest, task_name: str, number: int) -> HttpResponse:
    return png_response(_sample(task_name, number).thumbnail())


@for_roles(Role.CLINICIAN)
def reading_room(request: HttpRequest, case_id: UUID) -> HttpResponse:
    case = get_object_or_404(Case.objects.visible_to(user_of(request)), id=case_id)
    record(request, Action.VIEWED, case)
    task, plan = case.task.spec, case.plan
    methods = [
        {
            "name": method,
            "title": method.title_text,
            "legend": method.legend_text,
            "colours": legend_colours(method),
            "is_signed": method.is_signed,
            "is_usual": method in applicable.usual_for(plan),
        }
        for method in applicable.methods_for(plan)
    ]
    setup = {
        "id": case.id,
        "task": task.model_dump(),
        "may_be_marked": may_be_marked(task),
        "needs_region": task.wants_crop and case.opinion.probabilities is None,
        "finds_boxes": plan.strategy is StrategyName.DETECTOR,
        "methods": methods,
    }
    context = {
        "case": case,
        "task": task,
        "setup": setup,
        "opacity": round(100 * DEFAULT_OPACITY),
        "notice": RESEARCH_NOTICE,
        "findings": task.labels if task.kind is TaskKind.SEVERAL_LABELS else (),
        "variables": values.asked_by(plan),
        "why_fewer_methods": applicable.why_not_all(plan),
        "marks_explained": MARKS_EXPLAINED,
        "contributions_explained": values.CONTRIBUTIONS_EXPLAINED,
    }
    return render(request, "cases/room.html", context)


@for_roles(Role.ADMIN)
def agreement_page(request: HttpRequest) -> HttpResponse:
    weeks = agreement.weeks()
    page = Paginator(weeks, WEEKS_A_PAGE).get_page(request.GET.get("page"))
    context = {"page": page, "histories": list(agreement.histories(page, weeks))}
    return render(request, "cases/agreement.html", context)


def _sample(task_name: str, number: int) -> samples.Sample:
    try:
        return samples.offered(task_name)[number]
    except IndexError:
        raise Http404 from None
