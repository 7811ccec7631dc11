"""What REST says about one opinion."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from federation.models.opinion import Opinion, Status
from federation.reports import findings


class FindingSerializer(serializers.Serializer):
    call = serializers.CharField(help_text=f"One of: {', '.join(findings.Call)}.")
    probability = serializers.FloatField()
    reason = serializers.CharField(allow_null=True, help_text="Why there is no verdict on it.")


@extend_schema_field(serializers.DictField(child=FindingSerializer(), allow_null=True))
class _FindingsField(serializers.Field):
    def to_representation(self, value: Opinion) -> Any:
        return findings.described(value)


class MarkSerializer(serializers.Serializer):
    number = serializers.IntegerField(help_text="From 1, best first.")
    label = serializers.CharField()  # type: ignore[assignment]
    score = serializers.FloatField()
    x = serializers.IntegerField(help_text="Of the left edge, in pixels of the whole image.")
    y = serializers.IntegerField(help_text="Of the top edge.")
    width = serializers.IntegerField()
    height = serializers.IntegerField()
    words = serializers.CharField()


class GivenSerializer(serializers.Serializer):
    name = serializers.CharField()
    title = serializers.CharField()
    value = serializers.CharField(allow_null=True, help_text="In words, with its unit.")
    contribution = serializers.FloatField(
        allow_null=True, help_text="To the log-odds of the likeliest label."
    )
    effect = serializers.CharField(allow_null=True, help_text="The contribution in words.")


class OpinionSerializer(serializers.Serializer):
    status = serializers.CharField(help_text=f"One of: {', '.join(Status)}.")
    reason = serializers.CharField(allow_null=True)
    label = serializers.CharField(allow_null=True)  # type: ignore[assignment]
    statement = serializers.CharField(allow_null=True)
    probabilities = serializers.DictField(child=serializers.FloatField(), allow_null=True)
    labels_in_play = serializers.ListField(child=serializers.CharField(), allow_null=True)
    abnormal_probability = serializers.FloatField(allow_null=True)
    unfamiliar = serializers.BooleanField()
    findings = _FindingsField(source="*", help_text="In a several-labels task.")
    contributions = serializers.DictField(child=serializers.FloatField(), allow_null=True)
