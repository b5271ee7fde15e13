from functools import partial

import pytest

from predictors.prognosis.factors import FACTORS, LABS
from predictors.reporting.json_values import as_json
from predictors.reporting.lab_wording import reword, reword_block
from predictors.reporting.report import Axis, Chart, Series, Table
from predictors.schema.lab_units import lab_display

SI, CONVENTIONAL = partial(lab_display, si=True), partial(lab_display, si=False)


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("Albumin 3.1 g/dL: below the typical 3.9 g/dL.", "Albumin 31 g/L: below the typical 39 g/L."),
        ("Calcium 12.0 mg/dL, Phosphate 12.0 mg/dL", "Calcium 2.99 mmol/L, Phosphate 3.87 mmol/L"),
        ("Urea nitrogen, per 10 mg/dL", "Urea, per 3.57 mmol/L"),
        ("Parathyroid hormone 1,415 pg/mL", "Parathyroid hormone 150.0 pmol/L"),
        ("A haemoglobin of 10 to 12 g/dL", "A haemoglobin of 100 to 120 g/L"),
        ("Potassium 5.1 mmol/L", "Potassium 5.1 mmol/L"),
        # With no test to convert by, a value keeps its own unit.
        ("Calcium, then C-reactive protein 2.0 mg/dL", "Calcium, then C-reactive protein 2.0 mg/dL"),
        ("Over 2.0 mg/dL", "Over 2.0 mg/dL"),
    ],
)
def test_values_follow_the_readers_units(stored, shown):
    assert reword(stored, SI) == shown
    assert reword(shown, SI) == shown
    assert reword(stored, CONVENTIONAL) == stored


def test_a_result_reads_as_it_was_typed():
    text = "Creatinine 8.3 mg/dL, against 10.0 mg/dL"
    assert reword(text, SI, exact={"creatinine": 730 / 88.4}) == "Creatinine 730 µmol/L, against 884 µmol/L"


@pytest.mark.parametrize("code", LABS)
def test_a_reports_cut_reads_as_the_explorers_does(code):
    assert reword(FACTORS[code].level(True), SI) == FACTORS[code].shown_by(SI).level(True)


def test_a_row_or_a_title_names_the_test_for_what_is_under_it():
    table = Table("Factors", ["Factor", "Step"], [["Creatinine", "per 1 mg/dL"], ["Calcium", "per 1 mg/dL"]])
    chart = Chart("Albumin", Axis("Years"), Axis("Surviving"), [Series("under 3.87 g/dL", [0], [1])])

    rows = reword_block(as_json(table), SI)["rows"]
    assert rows == [["Creatinine", "per 88.4 µmol/L"], ["Calcium", "per 0.2495 mmol/L"]]
    assert reword_block(as_json(chart), SI)["series"][0]["name"] == "under 38.7 g/L"
