"""Changes what a summary holds, and has the worker work out every patient's again."""

import json
from hashlib import sha256

from django.db import migrations, models


def summarise_again(apps, schema_editor):
    """Past patients too, since Trends counts their months."""
    Patient, Stale, Job = (apps.get_model("clinic", name) for name in ("Patient", "Stale", "Job"))

    # The worker takes them in this order, so those under care come first.
    patients = Patient.objects.order_by(models.F("left_on").desc(nulls_first=True))
    ids = list(patients.values_list("pk", flat=True))
    if not ids:
        return
    Stale.objects.bulk_create(Stale(patient_id=pk, topic="summaries") for pk in ids)

    arguments = {"topic": "summaries"}
    key = sha256(json.dumps(["refresh", None, arguments], sort_keys=True).encode()).hexdigest()
    Job.objects.create(kind="refresh", lane="prediction", title="Refresh summaries", arguments=arguments, key=key)


class Migration(migrations.Migration):

    dependencies = [
        ('clinic', '0003_repeated_cuff'),
    ]

    operations = [
        migrations.RemoveField(
            model_name='summary',
            name='dry_weight_kg',
        ),
        migrations.RemoveField(
            model_name='summary',
            name='dry_weight_on',
        ),
        migrations.RemoveField(
            model_name='summary',
            name='dry_weight_step_kg',
        ),
        migrations.AddField(
            model_name='summary',
            name='normal_ecw_l',
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name='summary',
            name='normal_weight_kg',
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name='summary',
            name='normal_weight_on',
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name='summary',
            name='post_weight_kg',
            field=models.FloatField(null=True),
        ),
        migrations.RunPython(summarise_again, migrations.RunPython.noop),
    ]
