"""How often clinicians agree with each model version. Counts only: no image, verdict, value or note."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from django.db.models import Count, DateField, Q, QuerySet
from django.db.models.functions import TruncWeek

from federation.models.opinion import Status
from federation.reports import findings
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

    @property
    def counts(self) -> Counts:
        return Counts.of(self.counted)


@dataclass(frozen=True)
class History:
    version: ModelVersion
    weeks: list[Week] = field(default_factory=list)

    @property
    def total(self) -> Counts:
        return Counts.of(sum((week.counted for week in self.weeks), Counter()))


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
    dated = cases.order_by().annotate(week=TruncWeek("created", output_field=DateField()))
    for row in map(dict[str, Any], dated.values("version", "hospital", "week").annotate(**_COUNTS)):
        yield (row["version"], row["hospital"], row["week"]), {name: row[name] for name in _COUNTS}
    for case in dated.filter(diagnosis__isnull=False).iterator():
        matched = findings.matches(case.opinion, case.diagnosis or ())
        counts = {f"{'agreed' if agrees else 'disagreed'} {name}": 1 for name, agrees in matched.items()}
        yield (case.version_id, case.hospital_id, case.week), counts
