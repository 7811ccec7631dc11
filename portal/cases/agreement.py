"""How often clinicians agree with each model version. Counts only: no image, verdict, value or note."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import groupby
from typing import Any

from django.db.models import Count, Q, QuerySet

from federation.models.opinion import Status
from portal.cases.models import Case, Kind, Tally
from portal.hospitals.models import Hospital
from portal.registry.models import ModelVersion

# A series or a field never gets a verdict, so it would only inflate the share of uncertain cases.
_SINGLE = Q(kind=Kind.IMAGE, unread=0)
# Any column would do to count by, but `id` is not in the index.
_COUNTS = {
    "cases": Count("week"),
    "verdicts": Count("week", filter=_SINGLE & Q(status=Status.OPINION)),
    "uncertain": Count("week", filter=_SINGLE & Q(status=Status.UNCERTAIN)),
    "declined": Count("week", filter=Q(status=Status.DECLINED)),
    "agreed": Count("week", filter=Q(agrees=True)),
    "disagreed": Count("week", filter=Q(agrees=False)),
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
    #: Verdicts on each finding, where an image may have several. Only `agreed` and `disagreed` are counted.
    findings: dict[str, "Counts"] = field(default_factory=dict)

    @classmethod
    def of(cls, counted: Counter[str]) -> "Counts":
        by_finding: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        for key, number in sorted(counted.items()):
            name, _, finding = key.partition(" ")
            by_finding[finding][name] = number
        overall = by_finding.pop("", {})
        return cls(**overall, findings={finding: cls(**each) for finding, each in by_finding.items()})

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
    #: By a field of `Counts`, which a space and a finding may follow.
    counted: Counter[str]

    @cached_property
    def counts(self) -> Counts:
        return Counts.of(self.counted)


@dataclass(frozen=True)
class History:
    version: ModelVersion
    #: Of all its weeks, on whichever page they are.
    total: Counts
    weeks: list[Week]


def weeks() -> list[Week]:
    """By version, newest first, then by hospital, then by week, newest first."""
    totals: defaultdict[Key, Counter[str]] = defaultdict(Counter)
    for key, counts in _count(Case.objects.all()):
        totals[key].update(counts)
    for tally in Tally.objects.all():
        totals[tally.version_id, tally.hospital_id, tally.week].update(tally.counts)
    versions, hospitals = ModelVersion.objects.select_related("task").in_bulk(), Hospital.objects.in_bulk()
    rows = [
        Week(versions[version], hospitals[hospital], week, counts)
        for (version, hospital, week), counts in totals.items()
    ]
    return sorted(
        rows, key=lambda row: (-row.version.created.timestamp(), row.hospital.name, date.max - row.week)
    )


def histories(shown: Iterable[Week], all_weeks: list[Week]) -> Iterator[History]:
    for version, own in groupby(shown, lambda week: week.version):
        total = Counter[str]()
        for week in all_weeks:
            if week.version is version:
                total.update(week.counted)
        yield History(version, Counts.of(total), list(own))


def keep_counts(case: Case) -> None:
    """Before a case expires, so that the history reaches further back than the cases do."""
    for (version, hospital, week), counts in _count(Case.objects.filter(id=case.id)):
        tally, _ = Tally.objects.get_or_create(version_id=version, hospital_id=hospital, week=week)
        tally.counts = Counter(tally.counts) + Counter(counts)
        tally.save()


def _count(cases: QuerySet[Case]) -> Iterator[tuple[Key, dict[str, int]]]:
    by_week = cases.order_by().values_list("version", "hospital", "week")
    for version, hospital, week, *numbers in by_week.annotate(**_COUNTS):
        yield (version, hospital, week), dict(zip(_COUNTS, numbers, strict=True))
    alike = by_week.filter(matches__gt="").values_list("version", "hospital", "week", "matches")
    for version, hospital, week, matches, number in alike.annotate(Count("week")):
        yield (version, hospital, week), dict.fromkeys(matches.split("\n"), number)
