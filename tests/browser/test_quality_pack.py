import re
from datetime import timedelta

from playwright.sync_api import expect

from clinic.models import Alert
from tests.clinic.ward_records import at, lab, person, summarise, thrice_weekly
from tests.clinic.ward_records import set_clock as set_clock


def test_the_pack_prints_on_two_pages_and_leads_to_its_patients(page_of, unit, nurse):
    # Every line and every shift's column is filled, which makes the longest pack.
    for name, hour in (("Ash", 7), ("Birch", 12), ("Cedar", 17), ("Elm", None)):
        patient = person(unit, name)
        if hour:
            thrice_weekly(patient, weeks=8, hour=hour, planned_minutes=240)
        for days_ago in (20, 50):
            lab(patient, "phosphate", 7 if name == "Birch" else 5, at(days_ago))
            answered = at(days_ago) + timedelta(minutes=2)
            Alert.objects.create(
                patient=patient, at=at(days_ago), raised_at=at(days_ago), acknowledged_at=answered
            )
    summarise(patient)

    page = page_of(nurse)
    page.goto("/unit/")
    page.get_by_role("link", name="Quality pack").click()
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 2

    page.get_by_label("Shift").select_option("Afternoon")
    page.get_by_role("button", name="Show").click()
    with page.expect_download() as saved:
        page.get_by_role("link", name="Download the spreadsheet").click()
    assert saved.value.suggested_filename == "quality-pack-2025-12-afternoon.xlsx"

    page.get_by_role("row", name="Phosphate").get_by_role("link", name="0.0%").click()
    expect(page.get_by_role("row", name="Birch")).to_contain_text("7.0 mg/dL on 25 Dec 2025: high")
