import re
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session as SignIn
from playwright.sync_api import expect

from clinic.models import Reading, Schedule, Session
from tests.clinic.ward_records import NOW, at, finished, opened, person
from tests.clinic.ward_records import set_clock as set_clock
from tests.conftest import PASSWORD

NAMES = ["Yew", "Ash", "Oak", "Elm", "Fir", "Box", "Bay", "Fig"]
PHONE = {"width": 360, "height": 640}


@pytest.fixture
def patients(transactional_db, unit):
    """In the order of their chairs. Each has a dry weight of their own, from 60 kg up."""
    unit.washback_ml = 300
    unit.save()

    seated = [person(unit, name, dry=60 + number) for number, name in enumerate(NAMES)]
    for number, patient in enumerate(seated):
        Schedule.objects.create(patient=patient, set_week="mmmmmmm", chair=str(number + 1))
        weights = {"pre_weight_kg": 62 + number, "post_weight_kg": 60 + number}
        finished(patient, at(2), nadir=None, planned_minutes=240, **weights)
    return seated


@pytest.fixture
def running(patients):
    return [opened(patient, at(0)).patient for patient in patients]


def type_lines(page, lines):
    """As fast as the browser takes keys, with no wait for any answer."""
    page.keyboard.type("".join(f"{line}\n" for line in lines))


def all_is_saved(page):
    expect(page.locator("#grid-status")).to_have_text("Everything typed is saved.", timeout=30_000)


def row(page, name):
    return page.locator(f"li[data-name={name}]")


def systolics(patients):
    return [list(each.readings.order_by("measured_at").values_list("sbp", flat=True)) for each in patients]


def test_a_shift_of_eight_is_charted_in_few_clicks_and_a_round_in_none(page_of, patients, nurse, set_clock):
    page, clicks, loads = page_of(nurse), [], []
    page.expose_function("noteClick", lambda: clicks.append(1))
    page.add_init_script("addEventListener('pointerdown', () => noteClick(), true)")
    page.on("load", lambda _: loads.append(1))
    page.goto("/today/")

    def step(name):
        with page.expect_navigation():
            page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator("[data-usual]").first).to_be_focused()

    step("Weigh in")
    type_lines(page, [f"{62 + number}\n{140 + number}/80 76" for number in range(8)])
    all_is_saved(page)

    for hour in (1, 2):
        set_clock(NOW + timedelta(hours=hour))
        step("Round")
        before = len(clicks), len(loads)
        type_lines(page, [f"{140 - 10 * hour + number}/64 72" for number in range(8)])
        all_is_saved(page)
        assert (len(clicks), len(loads)) == before

    set_clock(NOW + timedelta(hours=4))
    step("Close")
    type_lines(page, [f"{60 + number}.1\n{120 + number}/70 74\n2300" for number in range(8)])
    all_is_saved(page)

    assert 0 < len(clicks) <= 30
    assert systolics(patients) == [[130 + number, 120 + number] for number in range(8)]
    today = Session.objects.filter(started_at=NOW, ended_at=NOW + timedelta(hours=4)).order_by("chair")
    assert list(today.values_list("patient", "pre_sbp", "uf_goal_ml", "post_weight_kg", "post_sbp")) == [
        (patient.pk, 140 + number, 2300, 60.1 + number, 120 + number)
        for number, patient in enumerate(patients)
    ]


def test_a_question_waits_in_its_row_and_is_answered_by_keyboard(page_of, patients, nurse):
    page = page_of(nurse)
    page.goto("/grid/?step=weigh-in")
    page.keyboard.type("62")
    expect(row(page, "Yew")).to_contain_text(re.compile(r"2,300 mL\s+with 300 mL washback"))

    # The second weight is unlikely, the third no number, and the last one too many.
    type_lines(page, ["\n140/80", "51\n141/80", "6x4\n142/80", "\n" * 9, "99"])
    expect(page.locator("#grid-status")).to_contain_text("Oak: not saved")
    expect(row(page, "Ash")).to_contain_text("far from this patient's recent weights")
    assert Session.objects.filter(started_at=NOW).count() == 1

    page.locator("#grid-status").focus()
    page.keyboard.type("\ny")
    expect(page.locator("#grid-status")).not_to_contain_text("Ash")
    page.keyboard.press("Enter")
    expect(row(page, "Oak").get_by_label("Weight")).to_be_focused()
    type_lines(page, ["64\n"])
    all_is_saved(page)

    stored = Session.objects.filter(started_at=NOW).order_by("chair").values_list("pre_weight_kg", "pre_sbp")
    assert list(stored) == [(62, 140), (51, 141), (64, 142)]


def test_a_low_does_not_interrupt_the_round_and_is_answered_by_keyboard(page_of, running, nurse):
    page = page_of(nurse)
    page.goto("/grid/")
    type_lines(page, ["78/44 96"])
    expect(page.locator("#grid-status")).to_contain_text("Yew: low pressure")
    type_lines(page, ["119/64", *[""] * 6])

    page.keyboard.press("Enter")
    expect(row(page, "Yew").get_by_label("Cramps")).to_be_focused()
    page.keyboard.press("Space")
    row(page, "Yew").get_by_label("Gave fluid").press("Space")
    row(page, "Yew").get_by_label("Fluid given").press_sequentially("200\n")
    all_is_saved(page)

    yew = running[0]
    assert (yew.alerts.get().actions_taken, yew.events.get().event) == (["Gave fluid, 200 mL"], "cramps")
    assert systolics(running)[:3] == [[78], [119], []]


def test_entries_outlast_lost_answers_and_a_sign_out_and_are_stored_once(page_of, running, nurse):
    page = page_of(nurse)
    page.set_viewport_size(PHONE)
    # The first entry is stored and its answer lost. After that, nothing gets through.
    page.add_init_script("""
        const [send, sent] = [fetch, []];
        window.fetch = async (...request) => {
            if (sessionStorage.isMended) return send(...request);
            if (sent.push(1) === 1) await send(...request);
            throw new TypeError("Failed to fetch");
        };""")
    page.goto("/grid/")

    for name, text in (("Yew", "118.64.72"), ("Ash", "119.64")):
        expect(row(page, name).get_by_label("Pressure")).to_be_focused()
        page.keyboard.type(text)
        row(page, name).get_by_role("button", name="Save").click()
    page.keyboard.type("120.6")
    expect(row(page, "Ash")).to_contain_text("It is kept")
    expect(row(page, "Oak").get_by_role("link")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert systolics(running)[:3] == [[118], [], []]

    SignIn.objects.all().delete()
    page.evaluate("sessionStorage.isMended = 'yes'; dispatchEvent(new Event('online'))")
    page.get_by_label("Username").fill("nurse")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")

    expect(page.locator("#grid-status")).to_have_text("1 not saved yet.")
    expect(row(page, "Oak").get_by_label("Pressure")).to_have_value("120.6")
    assert systolics(running)[:3] == [[118], [119], []]


def test_typing_again_in_a_row_before_its_answer_comes_loses_neither_entry(page_of, running, nurse):
    page, held = page_of(nurse), []
    page.goto("/grid/")
    page.route("**/grid/round/", lambda route: held.append(route), times=1)

    type_lines(page, ["118/64", "60/119"])
    page.keyboard.press("ArrowUp")
    page.keyboard.press("ArrowUp")
    type_lines(page, ["116/64"])
    page.keyboard.type("119/6")
    expect(row(page, "Yew")).to_contain_text("Saving")
    held[0].continue_()

    expect(page.get_by_role("alert").filter(has_text="Not saved for Ash: 60/119")).to_be_visible()
    type_lines(page, ["0"])
    all_is_saved(page)
    assert systolics(running)[:3] == [[118, 116], [119], []]


def test_a_refresh_shows_another_nurses_work_and_leaves_alone_what_is_being_typed(page_of, running, nurse):
    page = page_of(nurse)
    page.goto("/grid/")
    page.keyboard.type("118/6")

    Reading.objects.create(patient=running[0], measured_at=at(0, 8, 58), sbp=131, dbp=70)
    Session.objects.filter(patient=running[1], ended_at=None).update(ended_at=at(0, 8, 59))
    page.evaluate("htmx.trigger('#grid', 'refresh')")
    expect(row(page, "Yew")).to_contain_text("131/70")

    # Ash's row stays while keys are being pressed, so Ash's pressure cannot land on Oak.
    type_lines(page, ["4 72", "119/64", "120/64"])
    expect(row(page, "Oak")).to_contain_text("120/64")
    expect(row(page, "Ash")).to_contain_text("was not running")
    assert systolics(running)[:3] == [[131, 118], [], [120]]

    row(page, "Ash").get_by_label("Pressure").press("Escape")
    all_is_saved(page)


def test_alerts_never_cover_the_box_being_typed_in_on_a_phone(page_of, running, nurse):
    for patient in running[1:3]:
        patient.alerts.create(cause="low", at=NOW, sbp=78, low_limit=90)

    page = page_of(nurse)
    page.set_viewport_size(PHONE)
    page.goto("/grid/")
    expect(page.get_by_role("region", name="Alerts").get_by_role("listitem")).to_have_count(2)

    box, status = row(page, "Yew").get_by_label("Pressure"), page.locator("#grid-status")
    expect(box).to_be_focused()
    page.evaluate("new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
    assert box.bounding_box()["y"] + box.bounding_box()["height"] <= status.bounding_box()["y"]
