"""Gives units ranges by age, and reviews what later changes are measured from. Summaries are worked out again."""

from importlib import import_module

import django.core.validators
from django.db import migrations, models


def carry_over(apps, schema_editor):
    # Children were judged by the one overload limit, which the unit may have set.
    apps.get_model("clinic", "Unit").objects.update(child_overload_percent=models.F("overload_percent"))

    # A stored result cannot be judged without its age and schedule.
    apps.get_model("clinic", "Summary").objects.update(labs={})
    import_module("clinic.migrations.0004_summaries_by_one_rule").summarise_again(apps, schema_editor)


class Migration(migrations.Migration):

    dependencies = [
        ('clinic', '0013_conversations'),
    ]

    operations = [
        migrations.AddField(
            model_name='fluidrank',
            name='changes',
            field=models.PositiveSmallIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='fluidreview',
            name='ask_again_on',
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name='fluidreview',
            name='levels',
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name='fluidreview',
            name='reasons',
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name='summary',
            name='fluid_course',
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name='summary',
            name='oh_age',
            field=models.PositiveSmallIntegerField(null=True),
        ),
        migrations.AddField(
            model_name='unit',
            name='child_normal_oh_percent',
            field=models.FloatField(default=7, validators=[django.core.validators.MinValueValidator(2), django.core.validators.MaxValueValidator(15)], verbose_name='Child: normal OH/ECW within ± (%)'),
        ),
        migrations.AddField(
            model_name='unit',
            name='child_overload_percent',
            field=models.FloatField(default=15, validators=[django.core.validators.MinValueValidator(5), django.core.validators.MaxValueValidator(40)], verbose_name='Child: overload, pre-dialysis OH/ECW above (%)'),
        ),
        migrations.AddField(
            model_name='unit',
            name='lab_limits',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='unit',
            name='normal_oh_l',
            field=models.FloatField(default=1.1, validators=[django.core.validators.MinValueValidator(0.3), django.core.validators.MaxValueValidator(3)], verbose_name='Adult: normal OH within ± (L)'),
        ),
        migrations.AlterField(
            model_name='unit',
            name='overload_percent',
            field=models.FloatField(default=15, validators=[django.core.validators.MinValueValidator(5), django.core.validators.MaxValueValidator(40)], verbose_name='Adult: overload, pre-dialysis OH/ECW above (%)'),
        ),
        migrations.RunPython(carry_over, migrations.RunPython.noop),
    ]
