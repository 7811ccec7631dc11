from django.db.models import QuerySet

from portal.accounts.models import User
from portal.cases.models import Case


def worklist(user: User, search: str, order: str) -> QuerySet[Case]:
    """For the page and REST alike."""
    cases = Case.objects.visible_to(user).matching(search).select_related("task")
    return cases if order == "newest" else cases.by_urgency()
