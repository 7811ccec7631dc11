"""What is so now. It is read from the database, so every process says the same."""

from collections import Counter
from collections.abc import Iterator, Mapping

from django.db.models import Count, QuerySet
from django.utils import timezone
from prometheus_client.core import GaugeMetricFamily, Metric

from portal.cases.models import Overlay, Region, Stage
from portal.hospitals.models import Node
from portal.runs.models import Assignment, Phase, Run


def gauges() -> Iterator[Metric]:
    online = Counter(node.is_online for node in Node.objects.only("hung_up", "last_seen"))
    yield by_label(
        "conferra_nodes", "Enrolled nodes.", "state", {"online": online[True], "offline": online[False]}
    )
    yield by_label(
        "conferra_runs", "Runs.", "status", _counts(Run.objects.all(), "status", Run.Status.values)
    )

    phases = Phase.objects.filter(closed=None, run__status=Run.Status.RUNNING)
    overdue = phases.filter(deadline__lt=timezone.now()).count()
    states = {"open": phases.count() - overdue, "overdue": overdue}
    states["closed"] = Phase.objects.exclude(closed=None).count()
    yield by_label("conferra_phases", "Closed phases, and the open ones of running runs.", "state", states)
    parts = _counts(Assignment.objects.filter(phase__in=phases), "state", Assignment.State.values)
    yield by_label("conferra_assignments", "Hospitals' parts in the open phases.", "state", parts)

    queues = {
        "opinions": Region.objects.filter(opinion_fields__isnull=True).count(),
        "overlays": Overlay.objects.filter(stage=Stage.WAITING).count(),
        "faithfulness": Overlay.objects.filter(stage=Stage.DRAWN).count(),
    }
    yield by_label("conferra_queue_depth", "Jobs that wait for a worker, or are under way.", "queue", queues)


def by_label(name: str, meaning: str, label: str, amounts: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(name, meaning, labels=[label])
    for value, amount in amounts.items():
        gauge.add_metric([value], amount)
    return gauge


def _counts(rows: QuerySet, field: str, values: list[str]) -> dict[str, int]:
    """With zeros, since a series that comes and goes is hard to alert on."""
    return dict.fromkeys(values, 0) | dict(rows.order_by().values_list(field).annotate(Count("pk")))
