"""Records for the fluid pages' tests: by default, a settled patient with a dry weight of 70 kg."""

from datetime import date, timedelta

from django.utils import timezone

from clinic.care import fluid_round, summaries
from clinic.models import BcmMeasurement, DryWeight, ModelVersion, Patient, Prediction, Reading, Session


def settled(unit, name, *, born=date(1956, 3, 14), dry=70.0, post=None, removed=2000, nadirs=(), **bcm):
    patient = Patient.objects.create(identifier=name, family_name=name, unit=unit, birth_date=born)
    if dry:
        DryWeight.objects.create(
            patient=patient, set_on=unit.today() - timedelta(days=400), dry_weight_kg=dry
        )
    dry = dry or 70.0
    starts = [timezone.now() - timedelta(days=1 + 2 * back) for back in range(10)]
    for start, nadir in zip(starts, [*nadirs, *[120] * 10], strict=False):
        Session.objects.create(
            patient=patient,
            started_at=start,
            ended_at=start + timedelta(hours=4),
            pre_weight_kg=(post or dry) + removed / 1000,
            post_weight_kg=post or dry,
            uf_removed_ml=removed,
            pre_sbp=bcm.get("sbp", 140),
        )
        Reading.objects.create(patient=patient, measured_at=start + timedelta(hours=2), sbp=nadir)
    measurement = {"measured_at": starts[1] - timedelta(minutes=10), "oh_l": 2.0, "ecw_l": 17.0} | bcm
    BcmMeasurement.objects.create(patient=patient, **{"weight_kg": dry + measurement["oh_l"]} | measurement)
    summaries.refresh(Patient.objects.filter(pk=patient.pk), unit.time_zone)()
    fluid_round.rank(Patient.objects.filter(pk=patient.pk))
    return patient


def suggest(patient, weight):
    version = ModelVersion.objects.create(
        family="dry-weight", status="replaced", beats_baseline=True, held_out={}, baseline={}, seconds=1
    )
    patient.predictions.filter(family="dry-weight").update(is_current=False)
    quantity = {"name": "dry_weight", "unit": "kg", "value": weight, "low": weight - 1, "high": weight + 1}
    made = Prediction.objects.create(
        patient=patient, family="dry-weight", version=version, at=timezone.now(), quantities=[quantity]
    )
    fluid_round.rank(Patient.objects.filter(pk=patient.pk))
    return made
