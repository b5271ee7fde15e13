from playwright.sync_api import expect

from clinic.models import Schedule
from tests.clinic.ward_records import at, opened, person, thrice_weekly
from tests.clinic.ward_records import set_clock as set_clock

NOTE = "Lie flat for the <last> hour"
GOAL = "Ultrafiltration goal (mL)"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_cap_and_a_note_reach_the_nurses_next_session(page_of, unit, nephrologist, nurse):
    patient = thrice_weekly(person(unit, "Ash", dry=70), weeks=1, planned_minutes=240)
    Schedule.objects.create(patient=patient, set_week="mmmmmmm")

    doctor = page_of(nephrologist)
    doctor.goto(f"/patients/{patient.pk}/prescription/")
    doctor.get_by_role("link", name="Write a prescription").click()
    doctor.get_by_label("Cap on the goal (mL)").fill("2500")
    doctor.get_by_label("Planned duration (min)").fill("270")
    doctor.get_by_label("Pinned note").fill(NOTE)
    press(doctor, "Save")
    expect(doctor.get_by_text("The prescription is saved.")).to_be_visible()

    page = page_of(nurse)
    page.goto("/grid/?step=weigh-in")
    expect(page.locator("li[data-name=Ash]")).to_contain_text(NOTE)
    page.goto("/today/")
    expect(page.get_by_role("row", name=NOTE)).to_contain_text("Cap 2,500 mL")

    page.get_by_role("link", name="Open a session for Ash").click()
    expect(page.get_by_label("Planned duration (min)")).to_have_value("270")
    page.get_by_label("Pre-dialysis weight (kg)").fill("73")
    page.get_by_label(GOAL).fill("3000")
    press(page, "Open the session")

    expect(page.get_by_text("the goal is 3000 mL, and the cap is 2500 mL")).to_be_visible()
    expect(page.get_by_label("Reason for going past the cap")).to_be_focused()
    assert not patient.sessions.filter(ended_at=None).exists()
    page.keyboard.type("Breathless; agreed by phone\n")

    orders = page.get_by_role("region", name="Standing prescription")
    expect(orders).to_contain_text(f"{NOTE} nephrologist, 14 Jan 2026")
    expect(orders).to_contain_text("Breathless; agreed by phone")

    # A choice fills the boxes, and saves nothing.
    page.get_by_role("row", name="Usual time, within the limit").get_by_role("button").click()
    expect(page.locator("#outlook")).to_contain_text("7.9 mL/kg/h")
    expect(page.get_by_label(GOAL, exact=True)).to_have_value("2500")
    assert patient.sessions.get(ended_at=None).uf_goal_ml == 3000


def test_the_outlook_never_shows_the_answer_to_an_earlier_goal(page_of, unit, nurse):
    session = opened(
        person(unit, "Ash", dry=50), at(0), pre_weight_kg=52, uf_goal_ml=2000, planned_minutes=240
    )
    page = page_of(nurse)
    page.goto(f"/patients/{session.patient_id}/sessions/{session.pk}/")
    goal, outlook = page.get_by_label(GOAL, exact=True), page.locator("#outlook")

    held = []
    page.route("**/outlook/*", lambda route: held.append(route))

    def ask(millilitres, lock):
        # A request aborts the last that holds its lock. With one each, all three answers really arrive.
        page.locator(".plan").evaluate("(plan, lock) => plan.setAttribute('hx-sync', lock)", lock)
        with page.expect_request(f"**/outlook/?uf_goal_ml={millilitres}*"):
            goal.fill(millilitres)
        expect(outlook.get_by_text("mL/kg/h")).to_be_hidden()

    def answer(route):
        with page.expect_event("requestfinished"):
            route.continue_()

    ask("1000", "h1")
    ask("1400", "h2")
    ask("1800", "h3")
    first, second, third = held

    answer(first)
    expect(outlook.get_by_text("mL/kg/h")).to_be_hidden()
    answer(third)
    expect(outlook.get_by_text("9.0 mL/kg/h")).to_be_visible()
    answer(second)
    assert "9.0 mL/kg/h" in outlook.inner_text()
