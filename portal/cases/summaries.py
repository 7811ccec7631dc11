"""From the opinions on a case's regions to what is said of the case."""

from collections import Counter

from federation.models.card import Card
from federation.models.opinion import Opinion, Status
from federation.models.rulings import UNFAMILIAR
from federation.reports import findings, ranking
from federation.reports.marks import Mark, marks_of
from federation.reports.values import asked_by
from portal.cases.models import Case, Kind, Origin, RefusedFile, Region, Urgency

READING = "The model is still reading this case."
NO_VERDICT = {Kind.SERIES: ranking.SERIES_ONLY_RANKED, Kind.FIELD: ranking.FIELD_ONLY_RANKED}


def without_verdict(opinion: Opinion, reason: str) -> Opinion:
    if opinion.status is Status.DECLINED:
        return opinion
    each = opinion.findings and {name: without_verdict(own, reason) for name, own in opinion.findings.items()}
    reason = f"{reason} {UNFAMILIAR}" if opinion.unfamiliar else reason
    withheld = {"status": Status.UNCERTAIN, "reason": reason, "label": None, "statement": None}
    return opinion.model_copy(update=withheld | {"findings": each})


def summarise(case: Case) -> None:
    """Bring the case's derived fields up to date. Call it in the transaction that changed a region."""
    if case.images.count() > 1:
        case.kind = Kind.SERIES
    else:
        case.kind = Kind.FIELD if case.regions.filter(origin=Origin.CELL).exists() else Kind.IMAGE
    case.unread = case.regions.filter(opinion_fields__isnull=True).count()
    opinion = case.lead.opinion
    if opinion is None or (case.unread and opinion.status is Status.DECLINED):
        opinion = Opinion(status=Status.UNCERTAIN, reason=READING)
    elif case.kind == Kind.FIELD and opinion.probabilities and _is_mostly_declined(case):
        opinion = Opinion(status=Status.DECLINED, reason=ranking.NOT_A_FIELD)
    elif case.is_ranked:
        opinion = without_verdict(opinion, NO_VERDICT[Kind(case.kind)])
    case.opinion_fields = opinion.model_dump(mode="json")
    case.status, case.label = opinion.status, opinion.label or ""
    case.score = opinion.abnormal_probability or 0
    case.urgency = _urgency(case, opinion)
    case.suggested = "\n".join(findings.suggested(opinion))
    case.save(
        update_fields=["kind", "unread", "opinion_fields", "status", "label", "score", "urgency", "suggested"]
    )
    compare_with_diagnosis(case)


def compare_with_diagnosis(case: Case) -> None:
    """A clinician who has recorded findings agrees if every verdict matches them."""
    # A worker's copy of the case may be older than the clinician's answer.
    case.refresh_from_db(fields=["diagnosis", "opinion_fields", "matches"])
    if case.diagnosis is not None:
        matched = findings.matches(case.opinion, case.diagnosis)
        case.agrees = all(matched.values()) if matched else None
        case.matches = match_lines(matched)
        case.save(update_fields=["agrees", "matches"])
    elif case.matches:
        case.matches = ""
        case.save(update_fields=["matches"])


def match_lines(matched: dict[str, bool]) -> str:
    """Sorted, so that the database can count like answers together."""
    return "\n".join(
        sorted(f"{'agreed' if agrees else 'disagreed'} {name}" for name, agrees in matched.items())
    )


def _is_mostly_declined(case: Case) -> bool:
    declined = case.regions.filter(opinion_fields__status=Status.DECLINED)
    return ranking.is_no_field(declined.count(), case.regions.count())


def _urgency(case: Case, opinion: Opinion) -> Urgency:
    if opinion.status is Status.DECLINED:
        return Urgency.NOT_JUDGED
    if opinion.label in case.task.spec.abnormal:
        return Urgency.ABNORMAL
    # Boxes have a threshold of their own, and one that passes it deserves a look whatever the image scores.
    if opinion.boxes and not opinion.unfamiliar:
        return Urgency.SUSPICIOUS
    if opinion.status is Status.OPINION:
        return Urgency.NO_SIGN
    is_over = opinion.probabilities and _is_over_threshold(case.version.card, opinion)
    return Urgency.SUSPICIOUS if is_over and not opinion.unfamiliar else Urgency.UNSETTLED


def _is_over_threshold(card: Card, opinion: Opinion) -> bool:
    if opinion.findings:
        return any(_is_over_threshold(card.findings[name], own) for name, own in opinion.findings.items())
    return (opinion.abnormal_probability or 0) >= card.decision.threshold


def shown_opinion(case: Case, region: Region) -> Opinion | None:
    """A slice has no verdict. A cell has a label, but no sentence that could pass for the case's."""
    opinion = region.opinion
    if opinion is None or opinion.status is Status.DECLINED or not case.is_ranked:
        return opinion
    if region.origin == Origin.WHOLE:
        return without_verdict(opinion, "A slice gets a score, not a verdict.")
    return opinion.model_copy(update={"statement": None})


def explained_label(case: Case, region: Region) -> str | None:
    """What overlays show unless another label is asked for. For a slice, it is why the slice ranks."""
    opinion = region.opinion
    if opinion is None or opinion.probabilities is None:
        return None
    if case.kind == Kind.SERIES and region.origin == Origin.WHOLE:
        return ranking.why_it_ranks(case.task.spec, opinion.probabilities)
    return opinion.explained_label


def marks(case: Case, region: Region) -> list[Mark] | None:
    """None unless a detector has read the region."""
    opinion = region.opinion
    return marks_of(opinion, case.task.spec.labels, region.box) if opinion else None


def skipped(case: Case) -> Counter[str]:
    """What a ranking leaves out, by reason."""
    if not case.is_ranked:
        return Counter()
    declined = case.regions.filter(opinion_fields__status=Status.DECLINED)
    reasons = Counter(declined.values_list("opinion_fields__reason", flat=True))
    cells = sum(case.images.values_list("skipped_cells", flat=True))
    reasons[ranking.CELLS_SKIPPED] = cells
    reasons["Files of the same upload that were refused, and may belong to this series."] = _refused(case)
    return +reasons


def _refused(case: Case) -> int:
    return RefusedFile.objects.filter(batch_key=case.batch_key).count() if case.series_key else 0


def caveats(case: Case) -> list[str]:
    sentences = list(case.version.card.caveats)
    if case.is_synthetic:
        sentences.append("This is a synthetic image, not a patient's.")
    if not case.is_ranked and case.lead.origin == Origin.MARKED:
        sentences.append("Only the marked region was read.")
    if case.opinion.boxes and case.opinion.label not in (None, *case.task.spec.abnormal):
        sentences.append(ranking.LOW_SCORE_WITH_BOX)
    if case.kind == Kind.IMAGE and _refused(case):
        sentences.append("Only this slice was read. Refused files of the same upload may be other slices.")
    if case.images.filter(times_blacked_out__gt=0).exists():
        sentences.append("Parts were blacked out, and the model did not see them.")
    if case.is_ranked and len(case.values) < len(asked_by(case.plan)):
        sentences.append(ranking.VARIABLES_MISSING)
    if case.task.live_for(case.hospital) != case.version:
        sentences.append("This model version is no longer the live one.")
    return sentences
