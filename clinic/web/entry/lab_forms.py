"""Lab results, typed in the units that the unit has chosen to read."""

import re

import polars as pl
from django import forms

from clinic import records
from clinic.models import LabResult, Patient
from clinic.records.kind import Value
from clinic.web.common.record_forms import RecordForm, as_typed, this_minute, typed_number
from clinic.web.common.requests import SignedInRequest
from predictors.schema.lab_units import LabDisplay
from predictors.schema.variables import LAB_TESTS


class ResultField(forms.CharField):
    """A number, a limit such as <5, or the lab's words. It cleans to the columns of a result."""

    def __init__(self, display: LabDisplay, *, required: bool = False) -> None:
        self.display = display
        widget = forms.TextInput({"autocomplete": "off"})
        super().__init__(label=display.variable.heading, required=required, max_length=200, widget=widget)

    def prepare_value(self, value: object) -> object:
        if not isinstance(value, dict):
            return value
        if value["value"] is None:
            return value["original_text"]
        return (value["qualifier"] or "") + as_typed(self.display.convert(value["value"]))

    def clean(self, value: str) -> dict[str, object] | None:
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

    def __init__(self, request: SignedInRequest, patient: Patient) -> None:
        super().__init__(request, patient, initial={"sampled_at": this_minute(), "timing": "pre"})
        self.fields |= {test: ResultField(self.lab(test)) for test in LAB_TESTS}

    def store(self, values: dict[str, Value]) -> records.Saved:
        tests = [test for test in LAB_TESTS if self.cleaned_data[test]]
        if not tests:
            raise records.Invalid(("", "Enter at least one result."))

        sample = values | {"patient_id": self.patient.identifier}
        rows = pl.DataFrame([sample | {"test": test} | self.cleaned_data[test] for test in tests])
        checked = records.check(self.kind, rows, self.request.user, self.patient.unit, typed=True)

        taken = checked.conflicts.select("row", "column", pl.lit("This sample already has another result."))
        problems = [
            (tests[row - 1] if column == "value" else column, message)
            for row, column, message in checked.problems.rows() + taken.rows()
        ]
        if problems:
            raise records.Invalid(*dict.fromkeys(problems))

        records.store(checked)
        cautions, questions = (
            found["message"].unique(maintain_order=True).to_list()
            for found in (checked.cautions, checked.questions)
        )
        return records.Saved(None, cautions, "new", questions)


class ResultForm(RecordForm):
    """Corrects one result."""

    kind = "labs"
    codes = ("sampled_at", "timing", "value")

    def __init__(self, request: SignedInRequest, patient: Patient, record: LabResult, *, bound: bool) -> None:
        super().__init__(request, patient, record, bound=bound)
        self.result = record
        self.fields["value"] = ResultField(self.lab(record.test), required=True)

    def stored(self) -> dict[str, object]:
        return super().stored() | {"value": records.values_of(self.result)}

    def values(self) -> dict[str, Value]:
        values = super().values()
        return values | self.cleaned_data["value"] if "value" in values else values
