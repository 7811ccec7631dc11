from django.utils import timezone

from federation.data.tasks import built_in_task
from portal.runs.engine import advance_runs
from portal.runs.models import Phase

TASK = built_in_task("xray-pneumonia")
QUICK = {"task": TASK.name, "architecture": "edge", "pixels": 64}


def work_off(nodes, until=None):
    """Answer until the run needs something else, or a phase opens with the given name and stage."""
    advance_runs()
    while working := [(node, work) for node in nodes if (work := node.work) and not work.paused]:
        if Phase.objects.filter(closed=None).values_list("name", "stage").first() == until:
            return
        for node, work in working:
            node.answer(work)
        advance_runs()
    assert until is None, f"The run never reached {until}"


def pass_deadline():
    Phase.objects.update(deadline=timezone.now())


def states(api, run):
    return [member["state"] for member in api.get(run).json()["hospitals"]]
