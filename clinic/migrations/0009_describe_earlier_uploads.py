from django.db import migrations


def describe_earlier_uploads(apps, schema_editor):
    """Fill the new columns from each upload's state and report."""
    Upload, NamedPatient = (apps.get_model("clinic", name) for name in ("Upload", "NamedPatient"))
    Patient, AuditedPatient = (apps.get_model("clinic", name) for name in ("Patient", "AuditedPatient"))

    Upload.objects.filter(state__in=["storing", "undoing"], began_at__isnull=False).update(is_half_done=True)

    removed = AuditedPatient.objects.filter(former_identifier__isnull=False)
    identifiers = dict(removed.values_list("patient", "former_identifier").distinct())
    identifiers.update(Patient.objects.values_list("pk", "identifier"))

    for pk in list(Upload.objects.values_list("pk", flat=True)):
        upload = Upload.objects.get(pk=pk)
        report = upload.report
        patients = {*report.get("patients", []), *Patient.objects.filter(upload=pk).values_list("pk", flat=True)}
        NamedPatient.objects.bulk_create(
            NamedPatient(upload_id=pk, patient_id=patient, identifier=identifiers.get(patient, ""))
            for patient in sorted(patients)
        )

        # Rows of a word that was to be left out were never checked, so they may be anyone's too.
        answered = [upload.answers.get("words", {}), report.get("recalled", {}).get("words", {})]
        left_out = any("-" in meanings.values() for words in answered for meanings in words.values())
        is_whole = not (left_out or report.get("rejected") or len(report.get("sheets", [])) > 1)
        if upload.began_at and is_whole:
            Upload.objects.filter(pk=pk).update(may_hold_strangers=False)


class Migration(migrations.Migration):
    dependencies = [("clinic", "0008_upload_turns")]

    operations = [migrations.RunPython(describe_earlier_uploads, migrations.RunPython.noop)]
