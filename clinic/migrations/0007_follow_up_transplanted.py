"""Tells a follow-up that ended in a transplant from one that was censored."""

from datetime import timedelta

from django.db import migrations, models


def mark_transplants(apps, schema_editor):
    FollowUp, Outcome = (apps.get_model("clinic", name) for name in ("FollowUp", "Outcome"))

    transplants = Outcome.objects.filter(outcome="transplant", patient__follow_up__died=False)
    rows = transplants.values_list("patient", "date", "patient__follow_up__entered", "patient__follow_up__days")
    ended_so = [FollowUp(pk=pk, transplanted=True) for pk, day, entered, days in rows if day == entered + timedelta(days)]
    FollowUp.objects.bulk_update(ended_so, ["transplanted"], batch_size=500)


class Migration(migrations.Migration):

    dependencies = [
        ('clinic', '0006_verdicts'),
    ]

    operations = [
        migrations.AddField(
            model_name='followup',
            name='transplanted',
            field=models.BooleanField(default=False),
        ),
        migrations.RunPython(mark_transplants, migrations.RunPython.noop),
    ]
