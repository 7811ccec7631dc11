import portal.cases.models
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.models.functions import TruncWeek

from federation.models.opinion import Opinion
from federation.reports import findings


def derive(apps: Apps, schema_editor: object) -> None:
    cases = apps.get_model('cases', 'Case').objects
    cases.update(week=TruncWeek('created', output_field=models.DateField()))
    # In Python, because SQLite cannot tell JSON's null from a label that is spelt so.
    for case in cases.order_by('id').only('opinion_fields', 'diagnosis').iterator():
        if case.opinion_fields:
            opinion = Opinion.model_validate(case.opinion_fields)
            matched = {} if case.diagnosis is None else findings.matches(opinion, case.diagnosis)
            lines = sorted(f"{'agreed' if agrees else 'disagreed'} {name}" for name, agrees in matched.items())
            cases.filter(id=case.id).update(status=opinion.status, label=opinion.label or '', matches='\n'.join(lines))


class Migration(migrations.Migration):

    dependencies = [
        ('cases', '0002_clinical_values_and_findings'),
        ('hospitals', '0002_approvals'),
        ('registry', '0002_personal_models'),
    ]

    operations = [
        migrations.AddField(
            model_name='case',
            name='label',
            field=models.TextField(blank=True, default=''),
        ),
        migrations.AddField(
            model_name='case',
            name='matches',
            field=models.TextField(blank=True, default=''),
        ),
        migrations.AddField(
            model_name='case',
            name='status',
            field=models.CharField(blank=True, default='', max_length=12),
        ),
        migrations.AddField(
            model_name='case',
            name='week',
            field=models.DateField(default=portal.cases.models.this_week),
        ),
        migrations.AddIndex(
            model_name='case',
            index=models.Index(models.F('hospital'), models.OrderBy(models.ExpressionWrapper(models.Q(('agrees__isnull', False), ('diagnosis__isnull', False), _connector='OR'), models.BooleanField())), models.OrderBy(models.F('urgency')), models.OrderBy(models.F('score'), descending=True), models.OrderBy(models.F('created'), descending=True), name='cases_by_urgency'),
        ),
        migrations.AddIndex(
            model_name='case',
            index=models.Index(fields=['hospital', '-created'], name='cases_by_age'),
        ),
        migrations.AddIndex(
            model_name='case',
            index=models.Index(fields=['version', 'hospital', 'week', 'status', 'kind', 'unread', 'agrees'], name='cases_by_week'),
        ),
        migrations.AddIndex(
            model_name='case',
            index=models.Index(condition=models.Q(('matches__gt', '')), fields=['version', 'hospital', 'week'], name='cases_with_matches'),
        ),
        migrations.RunPython(derive, migrations.RunPython.noop),
    ]
