from datetime import date

import pytest

from clinic.models import LabResult
from tests.clinic.intake.conftest import counts, workbook

pytestmark = pytest.mark.usefixtures("patient")


def long(*results):
    return "patient_id,sampled_at,test,value,unit\n" + "".join(f"P1,2022-04-22,{each}\n" for each in results)


def stored(*fields):
    return list(LabResult.objects.order_by("test", "timing").values_list(*fields))


def test_na_is_sodium(load):
    load("labs", long("NA,138,mmol/L"))
    assert stored("test", "value") == [("sodium", 138)]


@pytest.mark.parametrize("same", ["creatinine,804,umol/L", "Creat,804 µmol/l,", "Creatinine (μmol/L),804,"])
def test_one_creatinine_in_two_units_agrees(load, same):
    load("labs", long("creatinine,9.1,mg/dL"))
    assert counts(load("labs", long(same))) == (0, 1, 0, 0)


@pytest.mark.parametrize("written", ["", "{g}"])
def test_a_result_without_its_unit_is_refused(load, written):
    (problem,) = load("labs", long(f"creatinine,804,{written}"))["problems"]
    assert (problem["row"], problem["column"]) == (2, "unit")
    assert "mg/dL, µmol/L or mg/L" in problem["message"]


@pytest.mark.parametrize(
    ("result", "bun"),
    [("BUN,60,mg/dL", 60), ("urea,60,mg/dL", 28.0), ("Urea,21.4,mmol/L", 59.9), ("BUN,21.4,mmol/L", 59.9)],
)
def test_urea_is_not_its_nitrogen(load, result, bun):
    load("labs", long(result))
    assert stored("test", "value") == [("bun", bun)]


@pytest.mark.parametrize("name", ["Ca++", "Calcium (ionised)", "Urine creatinine"])
def test_a_related_test_is_not_taken_for_one_that_is_kept(load, name):
    assert "not a test that Euvolem keeps" in load("labs", long(f"{name},4.8,mg/dL"))["refusal"]


def test_limits_and_words_are_kept_and_never_zero(load):
    load("labs", long("CRP,<5,mg/L", "ferritin,>2000,ug/L", "K,haemolysed,", "Hb,98 L,g/L", "Kt/V,1.422,"))
    assert stored("test", "qualifier", "value", "original_text") == [
        ("crp", "<", 5, "<5"),
        ("ferritin", ">", 2000, ">2000"),
        ("hemoglobin", "", 9.8, "98 L"),
        ("ktv", "", 1.422, "1.422"),
        ("potassium", "", None, "haemolysed"),
    ]


def test_a_sheet_may_have_a_column_for_each_test(load):
    file = "ID;Date;Albumin (g/L);Urea pre [mmol/L];Post urea [mmol/L];NA mmol/L;Kt/V\n"
    file += "P1;22.04.2022;38;25,7;7,1;-;1,4\n"
    assert counts(load("labs", file)) == (4, 0, 0, 0)
    assert stored("test", "timing", "value") == [
        ("albumin", "", 3.8),
        ("bun", "post", 19.9),
        ("bun", "pre", 72),
        ("ktv", "", 1.4),
    ]


def test_a_wide_sheets_faults_name_its_own_rows_and_columns(load):
    file = "ID,Date,Albumin (g/L),K (mmol/L)\nP1,2022-04-22,380,5\nP1,soon,38,5\nP1,2022-05-22,38,5..1\n"
    result = load("labs", file + "P1,2022-06-22,38,\nP1,2022-06-22,39,\n")
    assert counts(result) == (2, 0, 0, 6)
    assert [(problem["row"], problem["column"]) for problem in result["problems"]] == [
        (2, "Albumin (g/L)"), (3, "Date"), (4, "K (mmol/L)"), (5, "Albumin (g/L)"), (6, "Albumin (g/L)"),
    ]  # fmt: skip
    assert result["problems"][-1]["message"].startswith("Row 5 is the same record")


def test_a_tests_unit_is_never_guessed_from_its_size(load):
    file = "ID,Date,Creatinine\nP1,2022-04-22,804\n"
    assert "mg/dL, µmol/L or mg/L" in load("labs", file)["refusal"]
    load("labs", file, "--column", "Creatinine=[umol/L]")
    assert stored("value") == [(9.1,)]


def test_a_spreadsheets_percentage_is_not_read_as_a_hundredth(load):
    book = workbook({2: "0%"}, Sheet=[["ID", "Date", "TSAT (%)"], ["P1", date(2022, 4, 22), 0.25]])
    load("labs", book)
    assert stored("value", "original_text") == [(25, "25%")]


def test_a_labs_own_test_names_are_matched_once(uploader):
    uploader.drop(long("S-Kal,5.1,mmol/L", "WBC,7,", "Na,138,mmol/L"))
    assert uploader.upload.report["rejected"] == 2
    uploader.answer({"Test: “S-Kal”": "potassium"}, only_matched="on")
    uploader.press()
    assert stored("test") == [("potassium",), ("sodium",)]

    page = uploader.drop(long("S-Kal,5.1,mmol/L", "WBC,7,", "Platelets,200,"))
    assert "“S-Kal” means Potassium" in page.text
    assert counts(uploader.upload.report) == (0, 1, 0, 1)
