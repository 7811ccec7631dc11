"""A case as the plain values that its exports are made from."""

from django.utils import timezone

from explain.methods import Method
from explain.overlays import legend_colours
from federation.errors import ConferraError
from federation.imaging.display import render
from federation.imaging.reader import read_image
from federation.reports import findings, report, values
from federation.reports.marks import place_of
from portal.cases import scans, summaries
from portal.cases.applicable import why_not_all
from portal.cases.models import Case, Kind, Origin, Overlay, Region
from portal.cases.overlays import faithfulness_words, usual_maps
from portal.cases.pictures import blended
from portal.web.errors import ConflictError


def report_of(case: Case) -> report.Report:
    if case.unread:
        raise ConflictError(f"{summaries.READING} Export it when that has finished.")
    lead, opinion, card = case.lead, case.opinion, case.version.card
    scan = scans.load(lead.image)
    ranking = _ranking(case) if case.is_ranked and opinion.probabilities else []
    shown = [f"The pictures show {ranking[0].name.lower()}, which ranks first."] if ranking else []
    if not ranking and lead.origin == Origin.MARKED:
        of_slice = f" of slice {_image_numbers(case)[lead.image_id]}" * (case.kind == Kind.SERIES)
        shown = [f"The marked region is {place_of(lead.box)}{of_slice}."]
    return report.Report(
        case_id=str(case.id),
        reference=case.reference,
        task_title=case.task.spec.title,
        created=timezone.localtime(case.created),
        model_version=case.version_id,
        synthetic=case.is_synthetic or card.is_synthetic,
        headline=case.headline,
        status=None if ranking else opinion.status,
        label=opinion.label,
        probabilities=None if ranking else opinion.probabilities,
        calls={} if ranking else findings.calls(opinion),
        marks=summaries.marks(case, lead) or (),
        variables=values.shown(case.plan, case.values, opinion),
        notes=[
            *shown,
            *summaries.caveats(case),
            why_not_all(case.plan),
            card.trained_on,
            card.assumed_prevalence,
            card.operating_point,
        ],
        agrees=case.agrees,
        diagnosis=case.diagnosis,
        clinician_note=case.note,
        picture=render(scan),
        overlays=[
            report.Overlay(
                title=f"{Method(overlay.method).title_text}: {overlay.label}",
                picture=blended(scan, overlay),
                legend=Method(overlay.method).legend_text,
                colours=legend_colours(Method(overlay.method)),
                faithfulness=faithfulness_words(overlay),
            )
            for overlay in _exported_overlays(case, lead)
        ],
        ranking=ranking,
        skipped=summaries.skipped(case).total(),
    )


def check_original(case: Case, original: bytes) -> None:
    """An export that joined another patient's study would be filed under their name."""
    file = read_image(original)
    if not file.scans[0].facts.is_dicom:
        raise ConferraError("That is not a DICOM file, so it has no study to join.")
    given = {scans.pixel_digest(scan) for scan in file.scans}
    if case.lead.image.pixel_digest in given:
        return
    if case.images.filter(pixel_digest__in=given).exists():
        # The export points at the file that it is given, so that must be the slice that it shows.
        number = _image_numbers(case)[case.lead.image_id]
        position = case.lead.image.position_mm
        where = "" if position is None else f", at {position:g} mm"
        raise ConferraError(f"That is another slice of this series. Give the file of slice {number}{where}.")
    raise ConferraError("That file is not the one that this case was made from.")


def _exported_overlays(case: Case, lead: Region) -> list[Overlay]:
    """Every map of the label that is explained, then one for each other finding that is not ruled out."""
    if (label := summaries.explained_label(case, lead)) is None:
        return []
    usual, drawn = usual_maps(case, label), [overlay for overlay in lead.overlays.all() if overlay.is_drawn]
    wanted = [each for each in drawn if each.label == label or (each.method, each.label) in usual]
    return sorted(wanted, key=lambda overlay: overlay.label != label)


def _image_numbers(case: Case) -> dict[object, int]:
    return {image_id: number for number, image_id in enumerate(case.images.values_list("id", flat=True), 1)}


def _ranking(case: Case) -> list[report.Ranked]:
    numbers = _image_numbers(case)

    def name(region: Region) -> str:
        place = f"at x {region.x}, y {region.y}"
        if case.kind == Kind.FIELD:
            return f"Cell {place}"
        return f"Slice {numbers[region.image_id]}" + ("" if region.origin == Origin.WHOLE else f" {place}")

    return [report.Ranked(name(region), region.score) for region in case.regions if region.score is not None]
