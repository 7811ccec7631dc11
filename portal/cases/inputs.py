"""What requests about cases may hold."""

import uuid
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from explain.methods import Method
from federation.imaging.editing import Box
from portal.cases.batches import MAX_FILES
from portal.cases.models import Case
from portal.cases.overlays import USUAL
from portal.registry.models import Task
from portal.web.serializers import StrictSerializer

MAX_BOXES = 50


@extend_schema_field({"type": "string", "pattern": r"^\d+,\d+,\d+,\d+$", "example": "10,20,200,40"})
class BoxField(serializers.Field):
    """Text, so that a multipart form and JSON give it alike."""

    def to_internal_value(self, data: Any) -> Box:
        try:
            return Box(*map(int, data.split(",")))
        except (AttributeError, TypeError, ValueError):
            raise serializers.ValidationError("Give a box as x,y,width,height in whole pixels.") from None


def _file(**options: Any) -> serializers.FileField:
    # The reader says why a file is of no use, an empty one included.
    return serializers.FileField(allow_empty_file=True, **options)


class _OrderSerializer(StrictSerializer):
    task = serializers.PrimaryKeyRelatedField(queryset=Task.objects.all())
    reference = serializers.CharField(max_length=120, allow_blank=True, default="")
    black_out = serializers.ListField(
        child=BoxField(),
        max_length=MAX_BOXES,
        default=list,
        help_text="Overwritten before anything is stored.",
    )


class NewCaseSerializer(_OrderSerializer):
    image = _file()
    region = BoxField(required=False, help_text="The part of the image that the model reads.")


class NewBatchSerializer(_OrderSerializer):
    images = serializers.ListField(
        child=_file(), min_length=1, max_length=MAX_FILES, help_text="Images or zips."
    )
    batch = serializers.UUIDField(
        default=uuid.uuid4, help_text="From an earlier answer, to add to its series."
    )


class PreviewSerializer(StrictSerializer):
    image = _file()


class AnswerSerializer(StrictSerializer, serializers.ModelSerializer):
    class Meta:
        model = Case
        fields = ("reference", "agrees", "note")

    def update(self, instance: Case, validated_data: dict[str, Any]) -> Case:
        # Only these columns, because a worker may be writing the others.
        Case.objects.filter(id=instance.id).update(**validated_data)
        instance.refresh_from_db()
        return instance


class OverlayOrderSerializer(StrictSerializer):
    methods = serializers.ListField(
        child=serializers.ChoiceField([method.value for method in Method]),
        max_length=len(Method),
        default=[method.value for method in USUAL],
    )
    label = serializers.CharField(required=False)  # type: ignore[assignment]
    region = serializers.IntegerField(required=False, help_text="By default, the one that ranks first.")


class RegionOrderSerializer(StrictSerializer):
    box = BoxField(allow_null=True, help_text="Null goes back to the whole image.")


class BlackOutSerializer(StrictSerializer):
    boxes = serializers.ListField(child=BoxField(), min_length=1, max_length=MAX_BOXES)
    every_image = serializers.BooleanField(
        default=False, help_text="Also the case's other images of this size."
    )


class OriginalSerializer(StrictSerializer):
    original = _file(
        required=False, help_text="The case's own DICOM file, whose study the export then joins."
    )


class SearchSerializer(serializers.Serializer):
    search = serializers.CharField(max_length=200, allow_blank=True, default="")
    order = serializers.ChoiceField(["urgency", "newest"], default="urgency")
