"""What the survival explorer reads: a row a patient, whatever their sessions and labs."""

from django.db import models

from clinic.models.clinical import measurement
from clinic.models.modelling import ModelVersion
from clinic.models.patients import Patient
from predictors.prognosis.factors import FACTORS


class FollowUp(models.Model):
    """A row of `predictors.prognosis.cohort.at_entry`, with a column for each factor."""

    patient = models.OneToOneField(Patient, models.CASCADE, primary_key=True, related_name="follow_up")
    entered = models.DateField()
    entry = models.PositiveSmallIntegerField()
    since = models.DateField()
    days = models.PositiveIntegerField()
    died = models.BooleanField()
    transplanted = models.BooleanField(default=False)
    left_before_records = models.BooleanField(default=False)


for code in FACTORS:
    FollowUp.add_to_class(code, measurement())


class RiskGroup(models.Model):
    """A training patient's place in `RISK_GROUPS`, from the fold of a version that never saw them."""

    version = models.ForeignKey(ModelVersion, models.CASCADE, related_name="risk_groups")
    patient = models.ForeignKey(Patient, models.CASCADE, db_index=False, related_name="risk_groups")
    entered = models.DateField()
    group = models.PositiveSmallIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["patient", "version"], name="one_group_a_version")]
