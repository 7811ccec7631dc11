import tempfile
from pathlib import Path

from django.conf import settings
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_GET

from portal.accounts.access import for_roles
from portal.accounts.models import Role
from portal.audit.export import write_csv
from portal.audit.log import record
from portal.audit.models import Action, Entry
from portal.web.files import stream, to_be_saved
from portal.web.pages import LongPaginator, containing, found_once

PAGE_SIZE = 50


@require_GET
@for_roles(Role.ADMIN)
def audit_page(request: HttpRequest) -> HttpResponse:
    page = LongPaginator(found_once(_matching(request)).reverse(), PAGE_SIZE).get_page(
        request.GET.get("page")
    )
    context = {"page": page, "actions": Action.values, "head": Entry.objects.last()}
    return render(request, "audit/log.html", context)


@require_GET
@for_roles(Role.ADMIN)
def export(request: HttpRequest) -> HttpResponseBase:
    record(request, Action.EXPORTED, "audit log")
    with tempfile.NamedTemporaryFile(dir=settings.FILE_UPLOAD_TEMP_DIR) as file:
        write_csv(_matching(request).iterator(), path := Path(file.name))
        response = to_be_saved(stream(path.open("rb"), path.stat().st_size), "audit-log.csv")
    response["Content-Type"] = "text/csv; charset=utf-8"
    return response


def _matching(request: HttpRequest) -> QuerySet[Entry]:
    entries = Entry.objects.all()
    if action := request.GET.get("action"):
        entries = entries.filter(action=action)
    # Reports call a case by the start of its id, as in case-1a2b3c4d.
    for word in request.GET.get("search", "")[:200].replace("case-", "case ").split()[:10]:
        entries = entries.filter(containing(word, "subject", "actor", "detail") | Q(address=word))
    return entries
