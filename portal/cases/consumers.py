from portal.accounts.models import Role, User
from portal.cases.models import Case
from portal.web.nudges import nudge
from portal.web.sockets import PageConsumer


def announce(case: Case) -> None:
    """Tell the case's open pages and its hospital's worklists that it changed."""
    nudge(f"case.{case.id}")
    nudge(f"worklist.{case.hospital_id}")


class WorklistConsumer(PageConsumer):
    def group_for(self, user: User) -> str | None:
        return f"worklist.{user.hospital_id}" if user.role == Role.CLINICIAN else None


class CaseConsumer(PageConsumer):
    # A nudge may mean that the case is gone.
    is_relayed = False

    def group_for(self, user: User) -> str | None:
        case_id = self.scope["url_route"]["kwargs"]["case_id"]
        return f"case.{case_id}" if Case.objects.visible_to(user).filter(id=case_id).exists() else None
