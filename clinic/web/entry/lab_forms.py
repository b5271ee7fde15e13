"""Lab results, typed in the units that the unit has chosen to read."""

import re
from typing import Any

import polars as pl
from django import forms

from clinic import records
from clinic.models import LabResult, Patient
from clinic.web.common.record_forms import RecordForm, as_typed, typed_number
from clinic.web.common.requests import SignedInRequest
from predictors.schema.lab_units import LabDisplay
from predictors.schema.variables import LAB_TESTS


class ResultField(forms.CharField):
    """A number, a limit such as <5, or the lab's words. It cleans to the columns of a result."""

    def __init__(self, display: LabDisplay, *, required: bool = False) -> None:
        self.display = display
        widget = forms.TextInput({"autocomplete": "off"})
        super().__init__(label=display.variable.heading, required=required, max_length=200, widget=widget)

    def clean(self, value: str) -> dict[str, Any] | None:
        if not (text := super().clean(value)):
            return None
        result = {"original_text": text, "original_unit": self.display.variable.unit}
        # Anything with a digit in it was meant as a number, and a slip must not be filed as words.
        if not re.search(r"\d", text):
            return result | {"value": None, "qualifier": None}
        qualifier, number = re.split(r"^([<>]=?)?", text.replace("≤", "<=").replace("≥", ">="))[1:]
        return result | {"value": typed_number(number) / self.display.factor, "qualifier": qualifier}


class PanelForm(RecordForm):
    """All the results of one sample, stored together or not at all."""

    kind = "labs"
    codes = ("sampled_at", "timing")
    groups = {"Sample": codes, "Results": tuple(LAB_TESTS)}

    def __init__(self, request: SignedInRequest, patient: Patient, **options: Any) -> None:
        super().__init__(request, patient, **options)
        self.fields |= {test: ResultField(patient.unit.lab(test)) for test in LAB_TESTS}

    def write(self, values: dict[str, Any], **_: Any) -> records.Saved:
        tests = [test for test in LAB_TESTS if self.cleaned_data[test]]
        if not tests:
            raise records.Invalid(("", "Enter at least one result."))
        sample = values | {"patient_id": self.patient.identifier}
        rows = pl.DataFrame([sample | {"test": test} | self.cleaned_data[test] for test in tests])
        checked = records.check("labs", rows, self.request.user, self.patient.unit)
        taken = checked.conflicts.select("row", "column", pl.lit("This sample already has another result."))
        problems = [
            (tests[row - 1] if column == "value" else column, message)
            for row, column, message in checked.problems.rows() + taken.rows()
        ]
        if problems:
            raise records.Invalid(*dict.fromkeys(problems))
        records.store(checked)
        return records.Saved(None, checked.warnings["message"].unique().to_list(), "new")


class ResultForm(RecordForm):
    """Corrects one result."""

    kind = "labs"
    codes = ("sampled_at", "timing", "value")

    def __init__(self, request: SignedInRequest, patient: Patient, record: LabResult, **options: Any) -> None:
        super().__init__(request, patient, record, **options)
        display = patient.unit.lab(record.test)
        self.fields["value"] = ResultField(display, required=True)
        shown = record.original_text
        if record.value is not None:
            shown = record.qualifier + as_typed(display.convert(record.value))
        self.initial["value"] = self.stored["value"] = shown

    def values(self) -> dict[str, Any]:
        values = super().values()
        return values | values.pop("value", {})
