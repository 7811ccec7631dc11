from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0003_approvals")]

    operations = [migrations.AddField("phase", "step_digest", models.CharField(default="", max_length=64))]
