import re
from collections.abc import Iterable
from uuid import UUID

from django.db.models import Q, QuerySet

from federation.models.opinion import Status
from portal.accounts.models import User
from portal.cases.models import Case
from portal.registry.models import Task
from portal.web.pages import containing, found_once

MOST_WORDS = 10


def worklist(user: User, search: str, order: str) -> QuerySet[Case]:
    """For the page and REST alike."""
    cases, tasks = Case.objects.visible_to(user), Task.objects.all()
    if words := search.split()[:MOST_WORDS]:
        cases = found_once(cases.filter(*(_has(word, tasks) for word in words)))
    # A join would be made for every row that a later page skips.
    return (cases if order == "newest" else cases.by_urgency()).prefetch_related("task")


def _has(word: str, tasks: Iterable[Task]) -> Q:
    """Each test is made on every case, so only those are asked for that this word could pass."""
    folded, found = word.casefold(), Q()
    labels = {label for task in tasks for label in task.spec.labels if folded in label.casefold()}
    if named := [task.name for task in tasks if folded in task.name]:
        found |= Q(task__in=named)
    if folded in list(Status):
        found |= Q(status=folded)
    if labels:
        found |= Q(label__in=[label for label in labels if label.casefold() == folded])
        found |= containing(word, "suggested")
    if re.fullmatch("[0-9a-f]{0,32}", start := folded.removeprefix("case-").replace("-", "")):
        found |= Q(id__range=(UUID(start.ljust(32, "0")), UUID(start.ljust(32, "f"))))
    return found | containing(word, "reference", "note")
