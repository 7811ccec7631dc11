from typing import Any

from django.http import HttpResponseBase
from django.middleware.csrf import get_token
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response

from federation.models.portable.description import GRAPH_FILE, why_not_portable
from portal.accounts.access import IsClinician, user_of
from portal.audit.log import record
from portal.audit.models import Action
from portal.offline import graphs, leases
from portal.registry.models import ModelVersion, Task
from portal.web.errors import ConflictError
from portal.web.files import attachment
from portal.web.serializers import StrictSerializer


class OfferSerializer(serializers.Serializer):
    task = serializers.CharField(source="task_id")
    title = serializers.CharField(source="task.spec.title")
    model = serializers.CharField(source="id")
    obstacle = serializers.SerializerMethodField(help_text="Why it cannot be downloaded; empty if it can.")

    def get_obstacle(self, version: ModelVersion) -> str:
        return leases.obstacle(version)


class OffersSerializer(serializers.Serializer):
    offers = OfferSerializer(many=True)
    csrf_token = serializers.CharField(help_text="The offline page is the same for everyone, so it has none.")


class CopyRequestSerializer(StrictSerializer):
    model = serializers.CharField(max_length=12)


class ExportSerializer(serializers.Serializer):
    activity = serializers.CharField()
    percent = serializers.IntegerField()


class CopySerializer(serializers.Serializer):
    format = serializers.IntegerField()
    model = serializers.CharField()
    sha256 = serializers.CharField(help_text="Of the graph.")
    size = serializers.IntegerField()
    sentences = serializers.ListField(child=serializers.ListField(child=serializers.CharField()))
    labels = serializers.ListField(child=serializers.CharField())
    abnormal = serializers.ListField(child=serializers.CharField())
    has_findings = serializers.BooleanField()
    caveats = serializers.ListField(child=serializers.CharField())
    trained_on = serializers.CharField()
    assumed_prevalence = serializers.CharField()
    operating_point = serializers.CharField()
    lease = serializers.CharField()
    seconds_left = serializers.IntegerField()


class OfflineViewSet(viewsets.ViewSet):
    permission_classes = (IsClinician,)

    @extend_schema(responses=OffersSerializer(many=False))
    def list(self, request: Request) -> Response:
        """The model that serves your hospital for each task."""
        live = (task.live_for(user_of(request).hospital) for task in Task.objects.all())
        offers = {"offers": list(filter(None, live)), "csrf_token": get_token(request)}
        return Response(OffersSerializer(offers).data)

    @extend_schema(request=CopyRequestSerializer, responses={201: CopySerializer, 202: ExportSerializer})
    def create(self, request: Request) -> Response:
        """Issues or renews a copy. Until the model's graph is ready, the answer is 202: ask again."""
        (asked := CopyRequestSerializer(data=request.data)).is_valid(raise_exception=True)
        version = _allowed(request, asked.validated_data["model"])
        graph = graphs.request_graph(version)
        if isinstance(graph, graphs.Export):
            return Response(ExportSerializer(graph).data, status=202)
        record(request, Action.ISSUED, version, f"offline use for {leases.DAYS} days")
        lease = {"lease": leases.issue(user_of(request), version), "seconds_left": leases.SECONDS}
        return Response(CopySerializer(graph.model_dump() | _words_of(version) | lease).data, status=201)

    @extend_schema(
        parameters=[OpenApiParameter("id", str, OpenApiParameter.PATH)],
        responses={(200, "application/octet-stream"): OpenApiTypes.BINARY},
    )
    @action(["GET"], detail=True)
    def graph(self, request: Request, pk: str) -> HttpResponseBase:
        """The model as ONNX."""
        if graphs.description_of(version := _allowed(request, pk)) is None:
            raise ConflictError("This model's graph is not ready. Ask for a copy first.")
        record(request, Action.EXPORTED, version, "weights, for offline use")
        return attachment(graphs.folder_of(version) / GRAPH_FILE, GRAPH_FILE)


def _allowed(request: Request, version_id: str) -> ModelVersion:
    user = user_of(request)
    version = get_object_or_404(ModelVersion.objects.visible_to(user), id=version_id)
    if version.task.live_for(user.hospital) != version:
        raise ConflictError("This is not the model that is live for your hospital.")
    if reason := why_not_portable(version.card.plan):
        raise ConflictError(reason)
    if reason := leases.why_withheld(version):
        raise PermissionDenied(reason)
    return version


def _words_of(version: ModelVersion) -> dict[str, Any]:
    card, task = version.card, version.card.plan.task
    basis = ("caveats", "trained_on", "assumed_prevalence", "operating_point")
    return {
        "model": version.id,
        "labels": task.labels,
        "abnormal": task.abnormal,
        "has_findings": bool(card.findings),
        **{name: getattr(card, name) for name in basis},
    }
