from collections.abc import Callable
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.generics import ListAPIView, get_object_or_404
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from explain.overlays import layer
from federation.errors import UnreadableImageError
from federation.imaging.reader import read_image
from federation.models.opinion import Status
from federation.reports.report import Report
from portal.accounts.access import IsClinician, user_of
from portal.audit.log import record
from portal.audit.models import Action
from portal.cases import agreement, edits, inputs, jobs, overlays, pictures, reports, retention, scans
from portal.cases import serializers as outputs
from portal.cases.batches import Batch
from portal.cases.consumers import announce
from portal.cases.exports.pdf import pdf_report
from portal.cases.intake import BurnedInTextError, Order, bytes_of, open_case
from portal.cases.models import Case, Image, Overlay, Stage
from portal.cases.worklist import worklist
from portal.web.pages import LongPagination

_IMAGE = r"images/(?P<image_id>[0-9a-f-]{36})"
_OVERLAY = r"overlays/(?P<overlay_id>[0-9]{1,18})"
_IMAGE_ID = [OpenApiParameter("image_id", OpenApiTypes.UUID, "path")]
_OVERLAY_ID = [OpenApiParameter("overlay_id", int, "path")]
_PIXELS = {(200, "application/octet-stream"): OpenApiTypes.BINARY}
_PNG = {(200, "image/png"): OpenApiTypes.BINARY}
_DICOM = {(200, "application/dicom"): OpenApiTypes.BINARY}


class _AnyAccept(DefaultContentNegotiation):
    """A client that accepts only image/png must still reach an overlay."""

    def select_renderer(self, request: Request, renderers: Any, format_suffix: str | None = None) -> Any:
        return renderers[0], renderers[0].media_type


class CaseViewSet(mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet):
    queryset = Case.objects.none()
    serializer_class = outputs.CaseSerializer
    permission_classes = (IsClinician,)
    content_negotiation_class = _AnyAccept
    pagination_class = LongPagination

    def get_queryset(self) -> QuerySet[Case]:
        return Case.objects.visible_to(user_of(self.request)).select_related("task", "version")

    def get_object(self) -> Case:
        """Every way to a case passes here, and all but deletion answer with some of it."""
        case = super().get_object()
        if self.action != "destroy":
            record(self.request, Action.VIEWED, case)
        return case

    def handle_exception(self, exc: Exception) -> Response:
        response = super().handle_exception(exc)
        if isinstance(exc, UnreadableImageError):
            burned_in = isinstance(exc, BurnedInTextError)
            response.data |= {
                "status": Status.UNREADABLE,
                "reason": str(exc),
                "needs_blacking_out": burned_in,
            }
        return response

    @extend_schema(parameters=[inputs.SearchSerializer], responses=outputs.CaseSummarySerializer(many=True))
    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        """The hospital's worklist."""
        query = _valid(inputs.SearchSerializer, request.query_params)
        record(request, Action.VIEWED, "worklist")
        page = self.paginate_queryset(worklist(user_of(request), **query))
        return self.get_paginated_response(outputs.CaseSummarySerializer(page, many=True).data)

    @extend_schema(
        request={"multipart/form-data": inputs.NewCaseSerializer},
        responses={
            201: outputs.CaseSerializer,
            400: outputs.RefusalSerializer,
            409: outputs.ProblemSerializer,
        },
    )
    def create(self, request: Request) -> Response:
        """One file as one case. The opinion and Grad-CAM are in the answer; other overlays follow."""
        values = _valid(inputs.NewCaseSerializer, request.data)
        upload = values.pop("image")
        case = open_case(Order(user_of(request), **values), upload)
        record(request, Action.UPLOADED, case)
        return self._answer(case, status=201)

    @extend_schema(request=inputs.AnswerSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Agree or disagree, record your own findings, add a note, or change the reference."""
        form = inputs.AnswerSerializer(self.get_object(), request.data, partial=True)
        form.is_valid(raise_exception=True)
        case = form.save()
        record(request, Action.CHANGED, case, ", ".join(form.validated_data))
        announce(case)
        return self._answer(case)

    @extend_schema(request=inputs.CorrectionSerializer)
    @action(["PUT"], detail=True)
    def values(self, request: Request, pk: str) -> Response:
        """Replace the clinical variables, and have the model read the case again."""
        case = self.get_object()
        edits.correct_values(case, **_valid(inputs.CorrectionSerializer, request.data))
        record(request, Action.CHANGED, case, "clinical variables")
        return self._answer(case)

    @transaction.atomic
    def perform_destroy(self, instance: Case) -> None:
        record(self.request, Action.DELETED, instance)
        retention.delete_case(instance)

    @extend_schema(
        request=inputs.NewBatchSerializer,
        responses={200: outputs.BatchSerializer, 409: outputs.ProblemSerializer},
    )
    @action(["POST"], detail=False, parser_classes=[MultiPartParser])
    def batch(self, request: Request) -> Response:
        """Many files or zips. Each CT series becomes one case, and opinions follow in the background."""
        values = _valid(inputs.NewBatchSerializer, request.data)
        uploads, token = values.pop("images"), values.pop("batch")
        outcomes = Batch(Order(user_of(request), **values), token).take(uploads)
        for case_id in dict.fromkeys(outcome.case for outcome in outcomes if outcome.case):
            record(request, Action.UPLOADED, Case(id=case_id))
        return Response(outputs.BatchSerializer({"batch": token, "files": outcomes}).data)

    @extend_schema(request=inputs.PreviewSerializer, responses=_PIXELS)
    @action(["POST"], detail=False, parser_classes=[MultiPartParser])
    def preview(self, request: Request) -> HttpResponse:
        """The pixels of a file's first image, to find text in them. Nothing is stored."""
        upload = _valid(inputs.PreviewSerializer, request.data)["image"]
        return pictures.pixels_response(read_image(bytes_of(upload)).scans[0])

    @extend_schema(parameters=_IMAGE_ID, responses=_PIXELS)
    @action(["GET"], detail=True, url_path=f"{_IMAGE}/pixels")
    def pixels(self, request: Request, pk: str, image_id: str) -> HttpResponse:
        """The full bit depth, little-endian and row by row. The header X-Scan describes it in JSON."""
        return pictures.pixels_response(scans.load(self._image(image_id)))

    @extend_schema(parameters=_IMAGE_ID, request=inputs.RegionOrderSerializer)
    @action(["POST"], detail=True, url_path=f"{_IMAGE}/region")
    def region(self, request: Request, pk: str, image_id: str) -> Response:
        """Have the model read a region of interest."""
        image = self._image(image_id)
        edits.mark_region(image.case, image, **_valid(inputs.RegionOrderSerializer, request.data))
        record(request, Action.CHANGED, image.case, "region")
        return self._answer(image.case)

    @extend_schema(parameters=_IMAGE_ID, request=inputs.BlackOutSerializer)
    @action(["POST"], detail=True, url_path=f"{_IMAGE}/black-out")
    def black_out(self, request: Request, pk: str, image_id: str) -> Response:
        """Overwrite boxes for good, and have the model read the image again."""
        image = self._image(image_id)
        edits.black_out_stored(image.case, image, **_valid(inputs.BlackOutSerializer, request.data))
        record(request, Action.CHANGED, image.case, "blacked out")
        return self._answer(image.case)

    @extend_schema(request=inputs.OverlayOrderSerializer, responses={202: outputs.CaseSerializer})
    @action(["POST"], detail=True, url_path="overlays")
    def ask_for_overlays(self, request: Request, pk: str) -> Response:
        """Queue any methods for any label and region. They appear under `explanations`."""
        case, values = self.get_object(), _valid(inputs.OverlayOrderSerializer, request.data)
        region = get_object_or_404(case.regions, id=values["region"]) if "region" in values else case.lead
        overlays.ask_for(case, region, values.get("methods"), values.get("label"))
        jobs.wake()
        return self._answer(case, status=202)

    @extend_schema(parameters=_OVERLAY_ID, responses=_PNG)
    @action(["GET"], detail=True, url_path=_OVERLAY)
    def overlay(self, request: Request, pk: str, overlay_id: str) -> HttpResponse:
        """The heatmap blended over the image, at the image's size."""
        overlay = self._overlay(overlay_id)
        return pictures.png_response(pictures.blended(scans.load(overlay.region.image), overlay))

    @extend_schema(parameters=_OVERLAY_ID, responses=_PNG)
    @action(["GET"], detail=True, url_path=f"{_OVERLAY}/layer")
    def layer(self, request: Request, pk: str, overlay_id: str) -> HttpResponse:
        """The heatmap alone, with transparency, to be stretched over its region."""
        return pictures.png_response(layer(overlays.heatmap_of(self._overlay(overlay_id))))

    @extend_schema(responses={(200, "application/pdf"): OpenApiTypes.BINARY})
    @action(["GET"], detail=True)
    def pdf(self, request: Request, pk: str) -> HttpResponse:
        case = self.get_object()
        return self._download(case, pdf_report(reports.report_of(case)), "application/pdf", f"{case}.pdf")

    @extend_schema(request={"multipart/form-data": inputs.OriginalSerializer}, responses=_DICOM)
    @action(["POST"], detail=True, url_path="structured-report")
    def structured_report(self, request: Request, pk: str) -> HttpResponse:
        # highdicom takes 20 MB, which most portals never need.
        from federation.reports.dicom import structured_report

        return self._dicom(structured_report, "report")

    @extend_schema(request={"multipart/form-data": inputs.OriginalSerializer}, responses=_DICOM)
    @action(["POST"], detail=True, url_path="secondary-capture")
    def secondary_capture(self, request: Request, pk: str) -> HttpResponse:
        from federation.reports.dicom import secondary_capture

        return self._dicom(secondary_capture, "capture")

    def _dicom(self, export: Callable[[Report, bytes | None], bytes], name: str) -> HttpResponse:
        case, original = self.get_object(), None
        if (upload := _valid(inputs.OriginalSerializer, self.request.data).get("original")) is not None:
            original = bytes_of(upload)
            reports.check_original(case, original)
        content = export(reports.report_of(case), original)
        return self._download(case, content, "application/dicom", f"{case}-{name}.dcm")

    def _download(self, case: Case, content: bytes, content_type: str, name: str) -> HttpResponse:
        record(self.request, Action.EXPORTED, case, name)
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return HttpResponse(content, content_type, headers=headers)

    def _image(self, image_id: str) -> Image:
        return get_object_or_404(self.get_object().images.all(), id=image_id)

    def _overlay(self, overlay_id: str) -> Overlay:
        drawn = Overlay.objects.filter(stage__in=[Stage.DRAWN, Stage.DONE])
        return get_object_or_404(drawn, region__image__case=self.get_object(), id=overlay_id)

    def _answer(self, case: Case, status: int = 200) -> Response:
        return Response(self.get_serializer(case).data, status=status)


class AgreementView(ListAPIView):
    """For admins: counts by model version, hospital and week."""

    serializer_class = outputs.WeekSerializer

    def get_queryset(self) -> Any:
        return agreement.weeks()


def _valid(serializer: type[serializers.Serializer], data: Any) -> dict[str, Any]:
    form = serializer(data=data)
    form.is_valid(raise_exception=True)
    return dict(form.validated_data)
