"""How often clinicians agree with each model version. Counts only: no image, label, reference or note."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from django.db.models import Count, DateField, Q, QuerySet
from django.db.models.functions import TruncWeek

from federation.models.opinion import Status
from portal.cases.models import Case, Kind, Tally
from portal.hospitals.models import Hospital
from portal.registry.models import ModelVersion

# A series or a field never gets a verdict, so it would only inflate the share of uncertain cases.
_SINGLE = Q(kind=Kind.IMAGE, unread=0)
_COUNTS = {
    "cases": Count("id"),
    "verdicts": Count("id", filter=_SINGLE & Q(opinion_fields__status=Status.OPINION)),
    "uncertain": Count("id", filter=_SINGLE & Q(opinion_fields__status=Status.UNCERTAIN)),
    "declined": Count("id", filter=Q(opinion_fields__status=Status.DECLINED)),
    "agreed": Count("id", filter=Q(agrees=True)),
    "disagreed": Count("id", filter=Q(agrees=False)),
}

Key = tuple[str, int, date]


@dataclass(frozen=True)
class Counts:
    cases: int = 0
    verdicts: int = 0
    uncertain: int = 0
    declined: int = 0
    agreed: int = 0
    disagreed: int = 0

    @property
    def answered(self) -> int:
        return self.agreed + self.disagreed

    @property
    def judged(self) -> int:
        return self.verdicts + self.uncertain

    @property
    def agreement(self) -> float | None:
        return self.agreed / self.answered if self.answered else None

    @property
    def share_uncertain(self) -> float | None:
        return self.uncertain / self.judged if self.judged else None


@dataclass(frozen=True)
class Week:
    version: ModelVersion
    hospital: Hospital
    week: date
    counts: Counts


@dataclass(frozen=True)
class History:
    version: ModelVersion
    weeks: list[Week] = field(default_factory=list)

    @property
    def total(self) -> Counts:
        return Counts(**{name: sum(getattr(week.counts, name) for week in self.weeks) for name in _COUNTS})


def weeks() -> list[Week]:
    """By version, newest first, then by hospital, then by week, newest first."""
    totals: defaultdict[Key, Counter[str]] = defaultdict(Counter)
    for key, counts in _count(Case.objects.all()):
        totals[key].update(counts)
    for tally in Tally.objects.all():
        totals[tally.version_id, tally.hospital_id, tally.week].update(tally.counts)
    versions, hospitals = ModelVersion.objects.select_related("task").in_bulk(), Hospital.objects.in_bulk()
    rows = [
        Week(versions[version], hospitals[hospital], week, Counts(**counts))
        for (version, hospital, week), counts in totals.items()
    ]
    return sorted(
        rows, key=lambda row: (-row.version.created.timestamp(), row.hospital.name, date.max - row.week)
    )


def histories() -> list[History]:
    by_version: dict[ModelVersion, History] = {}
    for week in weeks():
        by_version.setdefault(week.version, History(week.version)).weeks.append(week)
    return list(by_version.values())


def keep_counts(case: Case) -> None:
    """Before a case expires, so that the history reaches further back than the cases do."""
    for (version, hospital, week), counts in _count(Case.objects.filter(id=case.id)):
        tally, _ = Tally.objects.get_or_create(version_id=version, hospital_id=hospital, week=week)
        tally.counts = Counter(tally.counts) + Counter(counts)
        tally.save()


def _count(cases: QuerySet[Case]) -> Iterator[tuple[Key, dict[str, int]]]:
    groups = cases.order_by().values(
        "version", "hospital", week=TruncWeek("created", output_field=DateField())
    )
    for row in map(dict[str, Any], groups.annotate(**_COUNTS)):
        yield (row["version"], row["hospital"], row["week"]), {name: row[name] for name in _COUNTS}
