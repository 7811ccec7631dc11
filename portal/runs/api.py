from typing import Any, cast

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.pagination import PageNumberPagination
from rest_framework.request import Request
from rest_framework.response import Response

from federation.errors import ConferraError
from federation.methods import MIXABLE
from federation.plan import FOLLOW_THE_STRATEGY, RunPlan
from portal.accounts.access import IsAdminOrOperator, user_of
from portal.audit.log import record
from portal.audit.models import Action
from portal.hospitals.models import Hospital
from portal.registry.models import Task
from portal.runs import control
from portal.runs.models import DEFAULT_APPROVAL_SECONDS, Run
from portal.runs.progress import progress_of
from portal.web.serializers import ChoicesField, StrictSerializer, fields_of, parse

MONTH_SECONDS = 30 * 24 * 3600
MEMBERS_A_PAGE = 800


class NewRunSerializer(StrictSerializer):
    task = serializers.PrimaryKeyRelatedField(queryset=Task.objects.all())
    hospitals = serializers.PrimaryKeyRelatedField(
        queryset=Hospital.objects.all(),
        many=True,
        required=False,
        help_text="With none chosen, every hospital whose node serves the task takes part.",
    )
    quorum = serializers.IntegerField(
        min_value=1,
        allow_null=True,
        default=None,
        help_text="The fewest answers to go on with; a majority if empty, and at least three under masks.",
    )
    deadline_seconds = serializers.IntegerField(
        min_value=1,
        max_value=MONTH_SECONDS,
        default=control.DEFAULT_DEADLINE_SECONDS,
        initial=control.DEFAULT_DEADLINE_SECONDS,
        help_text="How long each phase waits for the others once it has its quorum, counted from its start.",
    )
    approval_seconds = serializers.IntegerField(
        min_value=1,
        max_value=MONTH_SECONDS,
        default=DEFAULT_APPROVAL_SECONDS,
        initial=DEFAULT_APPROVAL_SECONDS,
        help_text="How long the run waits for operators to approve it, if it could go on without them.",
    )

    def get_fields(self) -> dict[str, serializers.Field]:
        fields = super().get_fields() | fields_of(RunPlan, without="task")
        for name in FOLLOW_THE_STRATEGY:
            fields[name].default, fields[name].initial, fields[name].allow_null = None, None, True
        cast(ChoicesField, fields["hybrid_of"]).child = serializers.ChoiceField(list(map(str, MIXABLE)))
        fields["centre"] = serializers.PrimaryKeyRelatedField(
            queryset=Hospital.objects.all(),
            allow_null=True,
            default=None,
            help_text="The hospital that aggregates; by default the largest.",
        )
        return fields

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        rules: dict[str, Any] = {
            name: attrs[name]
            for name in ("hospitals", "quorum", "deadline_seconds", "approval_seconds")
            if name in attrs
        }
        chosen = {name: value for name, value in attrs.items() if value is not None}
        if "centre" in chosen:
            chosen["centre"] = chosen["centre"].id
        return {"plan": parse(RunPlan, chosen | {"task": attrs["task"].spec}), **rules}

    def create(self, validated_data: dict[str, Any]) -> Run:
        return control.start(**validated_data)


class HospitalChoiceSerializer(StrictSerializer):
    hospital = serializers.PrimaryKeyRelatedField(queryset=Hospital.objects.all())


def chosen_hospital(request: HttpRequest | Request, data: Any) -> Hospital:
    choice = HospitalChoiceSerializer(data=data)
    if not choice.is_valid():
        raise ConferraError("Choose a hospital by its id.")
    return get_object_or_404(Hospital.objects.visible_to(user_of(request)), id=choice.data["hospital"])


class MemberSerializer(serializers.Serializer):
    hospital = serializers.IntegerField(source="hospital.id")
    name = serializers.CharField(source="hospital.name")
    state = serializers.CharField()
    detail = serializers.CharField()
    percent = serializers.IntegerField(allow_null=True)
    figures = serializers.DictField(help_text="By round; null where there were too few patients.")


class RunSerializer(serializers.Serializer):
    id = serializers.IntegerField(source="run.id")
    task = serializers.CharField(source="run.task_id")
    status = serializers.CharField(source="run.status")
    error = serializers.CharField(source="run.problem")
    plan = serializers.JSONField(source="run.plan_fields")
    privacy = serializers.CharField(source="run.plan.privacy")
    quorum = serializers.IntegerField(source="run.quorum")
    deadline_seconds = serializers.IntegerField(source="run.deadline_seconds")
    approval_seconds = serializers.IntegerField(source="run.approval_seconds")
    round = serializers.IntegerField(source="phase.round", allow_null=True)
    phase = serializers.CharField(source="phase.name", allow_null=True)
    stage = serializers.CharField(source="phase.stage", allow_null=True)
    deadline = serializers.DateTimeField(source="phase.deadline", allow_null=True)
    hospitals = MemberSerializer(source="members", many=True)
    figures = serializers.DictField(help_text="Held-out loss, accuracy and AUC by round.")
    bytes_sent = serializers.IntegerField(source="run.bytes_sent")
    bytes_received = serializers.IntegerField(source="run.bytes_received")
    model_version = serializers.CharField(source="run.model_version_id", allow_null=True)
    personal_versions = serializers.ListField(child=serializers.CharField())
    created = serializers.DateTimeField(source="run.created")
    ended = serializers.DateTimeField(source="run.ended", allow_null=True)

    def to_representation(self, instance: Run) -> dict[str, Any]:
        return super().to_representation(progress_of(instance))


class RunPagination(PageNumberPagination):
    def get_page_size(self, request: Request) -> int:
        """A run lists each of its hospitals with their figures, so a large federation gets shorter pages."""
        return max(1, min(self.page_size or 1, MEMBERS_A_PAGE // max(1, Hospital.objects.count())))


class RunViewSet(viewsets.ReadOnlyModelViewSet):
    pagination_class = RunPagination
    serializer_class = RunSerializer
    queryset = Run.objects.all()

    @extend_schema(request=NewRunSerializer, responses={201: RunSerializer})
    def create(self, request: Request) -> Response:
        serializer = NewRunSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        record(request, Action.STARTED, run := serializer.save())
        return Response(RunSerializer(run).data, status=201)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def pause(self, request: Request, pk: str) -> Response:
        return self._control()

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def resume(self, request: Request, pk: str) -> Response:
        return self._control()

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        return self._control()

    @extend_schema(request=HospitalChoiceSerializer)
    @action(["POST"], detail=True, url_path="add-hospital")
    def add_hospital(self, request: Request, pk: str) -> Response:
        control.add_hospital(run := self.get_object(), hospital := chosen_hospital(request, request.data))
        record(request, Action.CHANGED, run, f"added {hospital}")
        return Response(RunSerializer(run).data)

    @extend_schema(request=HospitalChoiceSerializer, responses={204: None})
    @action(["POST"], detail=True, permission_classes=[IsAdminOrOperator])
    def withdraw(self, request: Request, pk: str) -> Response:
        control.withdraw(run := self.get_object(), hospital := chosen_hospital(request, request.data))
        record(request, Action.CHANGED, run, f"withdrew {hospital}")
        return Response(status=204)

    def _control(self) -> Response:
        control.ACTIONS[self.action](self.get_object())
        record(self.request, Action.CHANGED, self.get_object(), self.action)
        return Response(RunSerializer(self.get_object()).data)
