from functools import cached_property
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.accounts.access import IsAdmin, IsAdminOrOperator, user_of
from portal.audit.log import record
from portal.audit.models import Action
from portal.hospitals import nodes
from portal.hospitals.counts import ByLabel, counts_of
from portal.hospitals.models import Hospital, HospitalQuerySet, Node
from portal.registry.models import Task
from portal.web.addresses import portal_address


class NodeSerializer(serializers.ModelSerializer):
    online = serializers.BooleanField(source="is_online")
    tasks = serializers.ListField(child=serializers.CharField())
    waiting_for_approval = serializers.ListField(
        source="undecided_runs",
        child=serializers.IntegerField(),
        help_text="The runs that its operator has yet to approve or refuse.",
    )
    counts = serializers.SerializerMethodField(
        help_text="By task and label, about how many patients it has; null where it does not tell."
    )

    class Meta:
        model = Node
        fields = ("online", "last_seen", "tasks", "activity", "percent", "waiting_for_approval", "counts")

    def get_counts(self, node: Node) -> dict[str, ByLabel | None]:
        return counts_of(node, self._tasks)

    @cached_property
    def _tasks(self) -> list[Task]:
        """Read once for a whole list of hospitals."""
        return list(Task.objects.all())


class HospitalSerializer(serializers.ModelSerializer):
    node = NodeSerializer(source="node_or_none", read_only=True, allow_null=True)

    class Meta:
        model = Hospital
        fields: tuple[str, ...] = ("id", "name", "node")


class InvitationSerializer(HospitalSerializer):
    """A hospital with its new join code, which is never shown again."""

    join_code = serializers.CharField(source="code")
    join_command = serializers.CharField(source="command")

    class Meta(HospitalSerializer.Meta):
        fields = (*HospitalSerializer.Meta.fields, "join_code", "join_code_expires", "join_command")


class HospitalViewSet(mixins.CreateModelMixin, viewsets.ReadOnlyModelViewSet):
    serializer_class = HospitalSerializer
    queryset = Hospital.objects.none()

    def get_permissions(self) -> list[Any]:
        return [IsAdmin() if self.action == "create" else IsAdminOrOperator()]

    def get_queryset(self) -> HospitalQuerySet:
        return Hospital.objects.visible_to(user_of(self.request)).select_related("node")

    @extend_schema(responses={201: InvitationSerializer})
    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        serializer = self.get_serializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        record(request, Action.CREATED, hospital := serializer.save(), hospital.name)
        return self._invite(hospital)

    @extend_schema(request=None, responses={201: InvitationSerializer})
    @action(["POST"], detail=True, url_path="join-code")
    def join_code(self, request: Request, pk: str) -> Response:
        return self._invite(self.get_object())

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def revoke(self, request: Request, pk: str) -> Response:
        nodes.revoke(self.get_object())
        record(request, Action.REVOKED, self.get_object(), "node")
        return Response(self.get_serializer(self.get_object()).data)

    def _invite(self, hospital: Any) -> Response:
        hospital.code = nodes.issue_join_code(hospital)
        record(self.request, Action.ISSUED, hospital, "join code")
        hospital.command = nodes.join_command(portal_address(self.request), hospital.code)
        return Response(InvitationSerializer(hospital).data, status=201)
