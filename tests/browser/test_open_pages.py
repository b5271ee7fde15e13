"""Pages left open, and typing left unsent."""

from datetime import date, timedelta

from playwright.sync_api import expect

from clinic.models import Token
from clinic.web.common.record_forms import this_minute
from tests.browser.test_charting import press
from tests.clinic.writing import add

AN_HOUR = timedelta(hours=1)


def test_whichever_form_of_a_session_is_sent_the_others_keep_what_was_typed(page_of, patient, nurse):
    session = add("sessions", started_at=this_minute() - AN_HOUR, uf_goal_ml=2000, planned_minutes=240)
    page = page_of(nurse)
    page.goto(f"/patients/{patient.pk}/sessions/{session.pk}/")
    goal = page.get_by_label("Ultrafiltration goal (mL)", exact=True)
    systolic, note = page.get_by_label("Systolic (mmHg)", exact=True), page.get_by_label("Note")

    page.get_by_role("combobox", name="Symptom or action").select_option(label="Cramps")
    note.fill("Left calf")
    goal.fill("1500")
    systolic.fill("eighty")
    press(page, "Add the pressure")
    expect(page.get_by_text("Enter a number.")).to_be_visible()

    systolic.fill("124")
    systolic.press("Enter")
    expect(page.get_by_role("row", name="124")).to_be_visible()
    expect(goal).to_have_value("1500")
    expect(note).to_have_value("Left calf")
    assert (patient.sessions.get().uf_goal_ml, patient.events.count()) == (2000, 0)

    systolic.fill("96")
    press(page, "Add the entry")
    expect(page.get_by_role("row", name="Cramps")).to_contain_text("Left calf")
    expect(note).to_have_value("")

    press(page, "Save the plan")
    expect(page.get_by_role("status")).to_have_text("The plan is saved.")
    expect(systolic).to_have_value("96")
    assert (patient.sessions.get().uf_goal_ml, patient.readings.count()) == (1500, 1)


def test_a_tab_stays_in_its_unit_when_another_switches(page_of, patient, nephrologist, other_unit):
    nephrologist.units.add(other_unit)
    add("sessions", started_at=this_minute() - AN_HOUR, pre_sbp=140)
    add("patients", patient_id="P2", birth_date=date(1950, 1, 1), family_name="Test-Birch", unit="Harbour")
    page = page_of(nephrologist)
    page.goto("/board/")

    other = page.context.new_page()
    other.goto("/patients/")
    other.locator("summary", has_text="nephrologist").click()
    press(other, "Harbour")
    expect(other.locator("summary", has_text="nephrologist")).to_contain_text("Harbour")

    with page.expect_response("**/board/?*") as poll:
        pass
    assert "Test-Alder" in poll.value.text()

    page.reload()
    page.get_by_role("link", name="Today", exact=True).click()
    press(page, "Show")
    page.get_by_role("link", name="Patients", exact=True).click()
    expect(page.get_by_role("link", name="Test-Alder")).to_be_visible()
    expect(page.get_by_role("link", name="Test-Birch")).to_have_count(0)


def test_a_double_click_issues_one_token(page_of, nurse):
    page = page_of(nurse)
    page.goto("/account/")
    page.get_by_label("What will use it").fill("Notebook")
    page.locator("main form button").dblclick()

    expect(page.locator("#secret")).to_be_visible()
    assert Token.objects.count() == 1
