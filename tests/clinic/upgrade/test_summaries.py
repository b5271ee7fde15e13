"""An earlier release's patients are filed, and summarised again, by today's rules."""

from django.db.models import Sum

from clinic.jobs import staleness
from clinic.models import Outcome, Patient, Stale, Summary, UnitMonth
from clinic.models.names import sort_name
from clinic.worker import runner


def test_stored_patients_can_be_sorted_and_found(upgraded):
    rows = list(Patient.objects.values_list("sort_name", "family_name", "given_name", "identifier"))
    assert rows
    assert [stored for stored, *_ in rows] == [sort_name(*parts) for _, *parts in rows]


def test_every_summary_is_worked_out_again_unasked(upgraded):
    waiting = Stale.objects.filter(topic=staleness.SUMMARIES)
    assert set(waiting.values_list("patient", flat=True)) == set(Patient.objects.values_list("pk", flat=True))

    runner.drain(arguments__topic=staleness.SUMMARIES)

    assert not waiting.exists()
    measured = Summary.objects.exclude(oh_l=None)
    assert measured.exists()
    assert not measured.filter(normal_ecw_l=None).exists()

    # The quality pack's months, which the earlier release did not count.
    totals = UnitMonth.objects.aggregate(Sum("deaths"), Sum("patients"), Sum("hemoglobin_judged"))
    assert totals["deaths__sum"] == Outcome.objects.filter(outcome="death").count() > 0
    assert totals["patients__sum"] >= totals["hemoglobin_judged__sum"] > 0
    assert not UnitMonth.objects.filter(shift="", sessions__gt=0).exists()
