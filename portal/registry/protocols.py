"""A task's protocol, which an admin may change."""

from typing import Any

from rest_framework import serializers

from federation.data.acquisition import Acquisition
from federation.data.tasks import Modality
from federation.imaging.spellings import body_part_in
from portal.registry.models import Task
from portal.web.serializers import StrictSerializer, fields_of, parse

#: The fields that mean something for each modality.
PROTOCOL_FIELDS = {
    Modality.XRAY: ("body_parts", "views"),
    Modality.CT: ("body_parts", "thinnest_slice_mm", "thickest_slice_mm"),
    Modality.PAP: ("body_parts",),
}


def check_protocol(protocol: Acquisition, modality: Modality) -> None:
    """Refuses what no image's tags could ever match, or would never be compared with."""
    if unknown := [part for part in protocol.body_parts if not body_part_in(part)]:
        problem = f"DICOM has no body part {unknown[0]}. Use its terms, such as CHEST, LSPINE or WRIST."
        raise serializers.ValidationError({"body_parts": [problem]})
    for name in Acquisition.model_fields:
        if getattr(protocol, name) and name not in PROTOCOL_FIELDS[modality]:
            raise serializers.ValidationError({name: [f"This does not apply to the modality {modality}."]})


class ProtocolSerializer(StrictSerializer):
    instance: Task

    def get_fields(self) -> dict[str, serializers.Field]:
        return fields_of(Acquisition)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        protocol = parse(Acquisition, self.instance.definition | attrs)
        check_protocol(protocol, self.instance.spec.modality)
        return protocol.model_dump(mode="json")

    def update(self, instance: Task, validated_data: dict[str, Any]) -> Task:
        instance.definition |= validated_data
        # Only this column, or a model that went live meanwhile would be put back.
        instance.save(update_fields=["definition"])
        return Task.objects.get(name=instance.name)

    def to_representation(self, instance: Task) -> dict[str, Any]:
        return {name: instance.definition[name] for name in Acquisition.model_fields}
