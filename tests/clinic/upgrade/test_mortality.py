"""0.1.0 gave everyone the risk at entry, and took a transplant for censoring."""

from clinic.models import FollowUp, ModelVersion, Outcome


def test_its_model_stops_serving(upgraded):
    assert "the risk of a new starter" in ModelVersion.objects.get(family="mortality").barred_because


def test_its_follow_up_learns_of_the_transplants(upgraded):
    transplanted = set(Outcome.objects.filter(outcome="transplant").values_list("patient", flat=True))
    assert transplanted
    assert set(FollowUp.objects.filter(transplanted=True).values_list("patient", flat=True)) == transplanted
