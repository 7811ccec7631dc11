"""What REST says about cases."""

from functools import cached_property
from typing import Any

from django.urls import reverse
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from federation.models.card import RESEARCH_NOTICE
from federation.reports import values
from portal.cases import applicable, summaries
from portal.cases.models import Case, Image, Overlay, Region
from portal.cases.opinion_serializers import GivenSerializer, MarkSerializer, OpinionSerializer
from portal.cases.overlays import faithfulness_words
from portal.web.addresses import portal_address


class FaithfulnessSerializer(serializers.Serializer):
    score = serializers.FloatField()
    better_than_chance = serializers.BooleanField()
    words = serializers.CharField()


class ImageSerializer(serializers.ModelSerializer):
    class Meta:
        model = Image
        fields = ("id", "width", "height", "position_mm", "times_blacked_out")


class RegionSerializer(serializers.ModelSerializer):
    """Needs the case in its context."""

    opinion = serializers.SerializerMethodField(help_text="Null until the model has read the region.")
    explained_label = serializers.SerializerMethodField()
    boxes = serializers.SerializerMethodField(help_text="Null unless a detector has read the region.")

    class Meta:
        model = Region
        fields = ("id", "image", "origin", "x", "y", "width", "height", "opinion", "explained_label", "boxes")

    @extend_schema_field(OpinionSerializer(allow_null=True))
    def get_opinion(self, region: Region) -> dict[str, Any] | None:
        opinion = summaries.shown_opinion(self.context["case"], region)
        return OpinionSerializer(opinion).data if opinion else None

    @extend_schema_field(MarkSerializer(many=True, allow_null=True))
    def get_boxes(self, region: Region) -> Any:
        marks = summaries.marks(self.context["case"], region)
        return marks and MarkSerializer(marks, many=True).data

    def get_explained_label(self, region: Region) -> str | None:
        return summaries.explained_label(self.context["case"], region)


class OverlaySerializer(serializers.ModelSerializer):
    """Needs the case and the request in its context."""

    url = serializers.SerializerMethodField(help_text="A blended PNG of the image's size, once drawn.")
    faithfulness = FaithfulnessSerializer(allow_null=True)
    faithfulness_words = serializers.SerializerMethodField()

    class Meta:
        model = Overlay
        fields = (
            "id",
            "region",
            "method",
            "label",
            "stage",
            "url",
            "seconds",
            "faithfulness",
            "faithfulness_words",
        )

    def get_url(self, overlay: Overlay) -> str | None:
        path = reverse("api:case-overlay", args=[self.context["case"].id, overlay.id])
        return portal_address(self.context["request"]) + path if overlay.is_drawn else None

    def get_faithfulness_words(self, overlay: Overlay) -> str:
        return faithfulness_words(overlay)


class SkippedSerializer(serializers.Serializer):
    reason = serializers.CharField()
    count = serializers.IntegerField()


class CaseSummarySerializer(serializers.ModelSerializer):
    file = serializers.CharField(
        source="__str__", help_text="A neutral name. The uploaded one is never kept."
    )
    model_version = serializers.CharField(source="version_id")
    synthetic = serializers.BooleanField(source="is_synthetic")
    urgency = serializers.CharField(source="get_urgency_display")
    expires = serializers.DateTimeField()
    notice = serializers.SerializerMethodField()
    diagnosis = serializers.ListField(child=serializers.CharField(), allow_null=True)

    class Meta:
        model = Case
        fields: tuple[str, ...] = (
            "id", "file", "task", "model_version", "kind", "synthetic", "urgency", "unread",
            "reference", "agrees", "diagnosis", "note", "created", "expires", "notice",
        )  # fmt: skip

    def get_fields(self) -> dict[str, serializers.Field]:
        opinion = OpinionSerializer().get_fields()
        for name, field in opinion.items():
            field.source = "opinion" if field.source == "*" else f"opinion.{name}"
        return super().get_fields() | opinion

    def get_notice(self, case: Case) -> str:
        return RESEARCH_NOTICE


class CaseSerializer(CaseSummarySerializer):
    """For one case at a time: it keeps that case's overlays while it works."""

    trained_on = serializers.CharField(source="version.card.trained_on")
    assumed_prevalence = serializers.CharField(source="version.card.assumed_prevalence")
    operating_point = serializers.CharField(source="version.card.operating_point")
    # Null where each finding has its own.
    threshold = serializers.FloatField(source="decision.threshold", allow_null=True)
    sensitivity = serializers.FloatField(source="decision.sensitivity", allow_null=True)
    specificity = serializers.FloatField(source="decision.specificity", allow_null=True)
    ranked = serializers.BooleanField(
        source="is_ranked", help_text="Its regions are ranked, with no verdict."
    )
    caveats = serializers.SerializerMethodField()
    overlays = serializers.SerializerMethodField(help_text="Method to URL, for the region that ranks first.")
    faithfulness = serializers.SerializerMethodField()
    seconds = serializers.SerializerMethodField()
    images = ImageSerializer(many=True, help_text="In order of position.")
    regions = serializers.SerializerMethodField(help_text="Most suspicious first.")
    explanations = serializers.SerializerMethodField(help_text="Every overlay that was asked for.")
    skipped = serializers.SerializerMethodField()
    values = serializers.DictField(help_text="The clinical variables as they are stored, by name.")
    variables = serializers.SerializerMethodField(help_text="Those that the model reads, given or not.")
    boxes = serializers.SerializerMethodField(help_text="A detector's, in the region that ranks first.")
    unavailable = serializers.SerializerMethodField(help_text="Why each method does not apply to this model.")

    class Meta(CaseSummarySerializer.Meta):
        fields = (
            *CaseSummarySerializer.Meta.fields,
            "trained_on", "assumed_prevalence", "operating_point", "threshold", "sensitivity", "specificity",
            "caveats", "overlays", "faithfulness", "seconds", "images", "regions", "explanations", "skipped",
            "ranked", "values", "variables", "boxes", "unavailable",
        )  # fmt: skip

    def get_caveats(self, case: Case) -> list[str]:
        return summaries.caveats(case)

    @extend_schema_field(GivenSerializer(many=True))
    def get_variables(self, case: Case) -> Any:
        return GivenSerializer(values.shown(case.plan, case.values, case.opinion), many=True).data

    @extend_schema_field(MarkSerializer(many=True, allow_null=True))
    def get_boxes(self, case: Case) -> Any:
        return RegionSerializer(context={"case": case}).get_boxes(self._regions[0])

    def get_unavailable(self, case: Case) -> dict[str, str]:
        return applicable.unavailable(case.plan)

    def get_overlays(self, case: Case) -> dict[str, str]:
        return {overlay["method"]: overlay["url"] for overlay in self._usual}

    @extend_schema_field(serializers.DictField(child=FaithfulnessSerializer()))
    def get_faithfulness(self, case: Case) -> dict[str, Any]:
        return {
            overlay["method"]: overlay["faithfulness"] for overlay in self._usual if overlay["faithfulness"]
        }

    def get_seconds(self, case: Case) -> dict[str, float]:
        opinion = sum(region.seconds or 0 for region in self._regions)
        return {"opinion": opinion} | {overlay["method"]: overlay["seconds"] for overlay in self._usual}

    @extend_schema_field(RegionSerializer(many=True))
    def get_regions(self, case: Case) -> Any:
        return RegionSerializer(self._regions, many=True, context={"case": case}).data

    @extend_schema_field(OverlaySerializer(many=True))
    def get_explanations(self, case: Case) -> Any:
        return self._explanations

    @extend_schema_field(SkippedSerializer(many=True))
    def get_skipped(self, case: Case) -> list[dict[str, Any]]:
        return [{"reason": reason, "count": count} for reason, count in summaries.skipped(case).most_common()]

    @property
    def _case(self) -> Case:
        assert isinstance(self.instance, Case)
        return self.instance

    @cached_property
    def _regions(self) -> list[Region]:
        return list(self._case.regions)

    @cached_property
    def _explanations(self) -> Any:
        overlays = Overlay.objects.filter(region__image__case=self._case).defer("heatmap")
        return OverlaySerializer(overlays, many=True, context={**self.context, "case": self._case}).data

    @cached_property
    def _usual(self) -> list[dict[str, Any]]:
        lead = self._regions[0]
        wanted = (lead.id, summaries.explained_label(self._case, lead))
        return [
            each for each in self._explanations if each["url"] and (each["region"], each["label"]) == wanted
        ]


class RefusalSerializer(serializers.Serializer):
    detail = serializers.CharField()
    reason = serializers.CharField()
    status = serializers.CharField(help_text="Always `unreadable`.")
    needs_blacking_out = serializers.BooleanField()


class ProblemSerializer(serializers.Serializer):
    detail = serializers.CharField()


class OutcomeSerializer(serializers.Serializer):
    upload = serializers.IntegerField(help_text="The file's position in the request, from 0.")
    entry = serializers.IntegerField(allow_null=True, help_text="Its position in a zip, in name order.")
    case = serializers.UUIDField(allow_null=True)
    reason = serializers.CharField(allow_null=True)
    needs_blacking_out = serializers.BooleanField()


class BatchSerializer(serializers.Serializer):
    batch = serializers.UUIDField()
    files = OutcomeSerializer(many=True)


class MatchesSerializer(serializers.Serializer):
    agreed = serializers.IntegerField()
    disagreed = serializers.IntegerField()


class WeekSerializer(serializers.Serializer):
    task = serializers.CharField(source="version.task_id")
    model_version = serializers.CharField(source="version.id")
    hospital = serializers.CharField(source="hospital.name")
    week = serializers.DateField(help_text="Its Monday.")
    cases = serializers.IntegerField(source="counts.cases")
    verdicts = serializers.IntegerField(source="counts.verdicts")
    uncertain = serializers.IntegerField(source="counts.uncertain")
    declined = serializers.IntegerField(source="counts.declined")
    agreed = serializers.IntegerField(source="counts.agreed")
    disagreed = serializers.IntegerField(source="counts.disagreed")
    agreement = serializers.FloatField(source="counts.agreement", allow_null=True)
    share_uncertain = serializers.FloatField(source="counts.share_uncertain", allow_null=True)
    findings = serializers.DictField(source="counts.findings", child=MatchesSerializer())
