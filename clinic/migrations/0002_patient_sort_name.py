"""Gives each patient a name to sort and search by."""

import clinic.models.names
from django.db import migrations, models


def file_names(apps, schema_editor):
    Patient = apps.get_model("clinic", "Patient")
    patients = list(Patient.objects.only("family_name", "given_name", "identifier"))
    for patient in patients:
        patient.sort_name = clinic.models.names.sort_name(
            patient.family_name, patient.given_name, patient.identifier
        )
    Patient.objects.bulk_update(patients, ["sort_name"], batch_size=200)


class Migration(migrations.Migration):

    dependencies = [
        ('clinic', '0001_initial'),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name='patient',
            name='clinic_pati_unit_id_a8611e_idx',
        ),
        migrations.AddField(
            model_name='patient',
            name='sort_name',
            field=clinic.models.names.SortNameField(default='', editable=False),
        ),
        migrations.AddIndex(
            model_name='patient',
            index=models.Index(condition=models.Q(('left_on', None)), fields=['unit', 'sort_name', 'id'], name='patients_by_name'),
        ),
        migrations.RunPython(file_names, migrations.RunPython.noop),
    ]
