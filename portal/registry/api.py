from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse, HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response

from federation.data import tasks
from federation.data.acquisition import Acquisition
from federation.models.bundle import CARD_FILE, WEIGHTS_FILE
from portal.accounts.access import AdminsWriteOthersRead, IsAdminOrOperator, user_of
from portal.audit.log import record
from portal.audit.models import Action
from portal.registry import versions
from portal.registry.downloads import withholding
from portal.registry.evidence.fields import EvidenceSerializer
from portal.registry.evidence.pdf import model_card
from portal.registry.evidence.sources import sources_of
from portal.registry.fields import VariablesField
from portal.registry.models import ModelVersion, Task
from portal.registry.protocols import ProtocolSerializer, check_protocol
from portal.web.files import attachment
from portal.web.serializers import StrictSerializer, fields_of, parse


class TaskSerializer(StrictSerializer):
    def get_fields(self) -> dict[str, serializers.Field]:
        fields = fields_of(tasks.Task)
        protocol = {name: fields.pop(name) for name in Acquisition.model_fields}
        return {
            **fields,
            **protocol,
            "variables": VariablesField(),
            "live_model": serializers.CharField(read_only=True, allow_null=True),
        }

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        task = parse(tasks.Task, attrs)
        check_protocol(task, task.modality)
        if Task.objects.filter(name=task.name).exists():
            raise serializers.ValidationError({"name": ["A task with this name exists."]})
        return task.model_dump(mode="json")

    def create(self, validated_data: dict[str, Any]) -> Task:
        return Task.objects.create(name=validated_data["name"], definition=validated_data)

    def to_representation(self, instance: Task) -> dict[str, Any]:
        live = instance.live_for(user_of(self.context["request"]).hospital)
        return {**instance.definition, "live_model": live and live.id}


class ModelVersionSerializer(serializers.ModelSerializer):
    live = serializers.BooleanField(source="is_live")
    synthetic = serializers.BooleanField(source="is_synthetic")
    worse_than_live = serializers.BooleanField(source="is_worse_than_live")
    card = serializers.JSONField(source="card_fields")

    class Meta:
        model = ModelVersion
        fields = ("id", "task", "hospital", "created", "live", "synthetic", "worse_than_live", "card")


class TaskViewSet(mixins.CreateModelMixin, viewsets.ReadOnlyModelViewSet):
    serializer_class = TaskSerializer
    queryset = Task.objects.all()
    permission_classes = (AdminsWriteOthersRead,)

    def perform_create(self, serializer: serializers.BaseSerializer) -> None:
        record(self.request, Action.CREATED, serializer.save())

    @extend_schema(request=ProtocolSerializer, responses=TaskSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Change the task's protocol. Fields that are left out keep their values."""
        serializer = ProtocolSerializer(self.get_object(), request.data, partial=True)
        serializer.is_valid(raise_exception=True)
        record(request, Action.CHANGED, task := serializer.save(), "protocol")
        return Response(self.get_serializer(task).data)

    @extend_schema(request=None)
    @action(["POST"], detail=True, url_path="roll-back")
    def roll_back(self, request: Request, pk: str) -> Response:
        task = versions.roll_back(self.get_object().name)
        record(request, Action.ROLLED_BACK, task, f"to {task.live_id or 'no model'}")
        return Response(self.get_serializer(task).data)


class ModelVersionViewSet(viewsets.ReadOnlyModelViewSet):
    serializer_class = ModelVersionSerializer
    queryset = ModelVersion.objects.none()
    permission_classes = (AdminsWriteOthersRead,)

    def get_queryset(self) -> QuerySet[ModelVersion]:
        return ModelVersion.objects.visible_to(user_of(self.request)).select_related("task__live")

    @extend_schema(responses=EvidenceSerializer(many=True))
    @action(["GET"], detail=True, pagination_class=None)
    def evidence(self, request: Request, pk: str) -> Response:
        """One entry, or one for each finding if an image can have several."""
        return Response(EvidenceSerializer(sources_of(self.get_object(), user_of(request)), many=True).data)

    @extend_schema(responses={(200, "application/pdf"): OpenApiTypes.BINARY})
    @action(["GET"], detail=True)
    def pdf(self, request: Request, pk: str) -> HttpResponse:
        """The model card."""
        version = self.get_object()
        record(request, Action.EXPORTED, version, "model card")
        headers = {"Content-Disposition": f'attachment; filename="model-{version}.pdf"'}
        return HttpResponse(model_card(version, user_of(request)), "application/pdf", headers=headers)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def retire(self, request: Request, pk: str) -> Response:
        """A hospital stops using its own model, and goes back to the task's live one."""
        versions.retire(version := self.get_object())
        record(request, Action.ROLLED_BACK, version, f"at {version.hospital}")
        return Response(self.get_serializer(self.get_object()).data)

    @extend_schema(request=None)
    @action(["POST"], detail=True, url_path="make-live")
    def make_live(self, request: Request, pk: str) -> Response:
        versions.make_live(version := self.get_object())
        record(request, Action.PROMOTED, version, version.task_id)
        return Response(self.get_serializer(self.get_object()).data)

    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    @action(["GET"], detail=True, permission_classes=[IsAdminOrOperator])
    def weights(self, request: Request, pk: str) -> HttpResponseBase:
        if hospitals := withholding(version := self.get_object()):
            raise PermissionDenied(f"These hospitals have not agreed: {', '.join(map(str, hospitals))}.")
        record(request, Action.EXPORTED, version, "weights")
        return attachment(version.folder / WEIGHTS_FILE, WEIGHTS_FILE)

    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    @action(["GET"], detail=True)
    def card(self, request: Request, pk: str) -> HttpResponseBase:
        return attachment(self.get_object().folder / CARD_FILE, CARD_FILE)
