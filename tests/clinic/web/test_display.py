from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from clinic import __version__, records
from clinic.models import AuditedPatient, AuditEntry, Display, Schedule
from clinic.refusal import Refusal
from tests.clinic.bedsides import paired_screen, seat, turn_on_warnings
from tests.clinic.live_ward import device, minutes_ago, reading

POLL = {"HX-Request": "true", "X-Poll": "true"}


def poll(screen):
    return screen.get("/display/", {"release": __version__}, headers=POLL)


def pair(client, unit, code):
    return client.post("/displays/", {"code": code, "name": "Main bay", "unit": unit.pk}, follow=True)


def layout(screen):
    places = poll(screen).context["places"]
    return [(place.label, place.bedside and place.bedside.chair.patient.family_name) for place in places]


def test_a_screen_shows_only_its_units_initials_once_an_admin_has_typed_its_code(
    unit, other_unit, admin, client_of
):
    seat(unit, "Ash", "4")
    seat(other_unit, "Birch", "9")
    screen, bystander = Client(), Client()
    unpaired = screen.get("/display/")
    bystander.get("/display/")
    assert "W.A." not in unpaired.text
    assert not Display.objects.exists()

    pair(client_of(admin), unit, f" {unpaired.context['code'].lower()} ")

    assert "W.A." not in poll(bystander).text
    page = poll(screen).text
    assert [words in page for words in ("W.A.", "Ash", "Wren", "W.B.")] == [True, False, False, False]
    assert "W.A." not in client_of(admin).get("/displays/").text
    assert AuditEntry.objects.filter(user=admin, subject__startswith="Paired").exists()


def test_an_admin_who_pairs_their_own_browser_sees_no_patient(unit, admin, client_of):
    seat(unit, "Ash", "4")
    browser = client_of(admin)
    pair(browser, unit, browser.get("/display/").context["code"])

    page = poll(browser).text
    assert "showing no patients" in page
    assert "W.A." not in page


def test_a_mistyped_code_pairs_nothing_and_says_so(unit, admin, client_of):
    browser, screen = client_of(admin), Client()
    assert "eight letters and digits" in pair(browser, unit, "ABCD 0123").text
    assert not Display.objects.exists()

    # Even the right code is good only for a screen that is there to answer it.
    pair(browser, unit, screen.get("/display/").context["code"])
    with time_machine.travel(timezone.now() + timedelta(minutes=2)):
        assert "not paired" in poll(screen).text
        assert "No screen showed" in browser.get("/displays/").text


def test_a_revoked_screen_clears_and_its_secret_never_works_again(unit, admin, client_of):
    seat(unit, "Ash", "4")
    screen, browser = paired_screen(unit), client_of(admin)
    assert "W.A." in poll(screen).text
    old_secret = screen.cookies["display"].value

    browser.post(f"/displays/{Display.objects.get().pk}/revoke/")
    cleared = poll(screen)
    assert "W.A." not in cleared.text

    pair(browser, unit, cleared.context["code"])
    assert "W.A." in poll(screen).text
    screen.cookies["display"] = old_secret
    assert "W.A." not in poll(screen).text


def test_a_display_can_do_nothing_else(unit):
    patient, screen = seat(unit, "Ash", "4"), paired_screen(unit)
    poll(screen)
    as_token = {"Authorization": f"Bearer {screen.cookies['display'].value}"}

    assert screen.get("/board/")["Location"].startswith("/login/")
    assert screen.get("/api/v1/patients/", headers=as_token).status_code == 401
    assert screen.post("/display/").status_code == 405

    pressure = {"patient_id": patient.identifier, "measured_at": minutes_ago(1), "sbp": 120}
    with pytest.raises(Refusal):
        records.add("readings", pressure, Display.objects.get(), unit)


def test_chairs_keep_their_places_as_patients_come_and_go(unit):
    screen = paired_screen(unit)
    ash, birch = seat(unit, "Ash", "10"), seat(unit, "Birch", "2")
    Schedule.objects.bulk_create([Schedule(patient=ash, chair="10"), Schedule(patient=birch, chair="2")])
    assert layout(screen) == [("2", "Birch"), ("10", "Ash")]

    birch.sessions.update(ended_at=minutes_ago(1))
    seat(unit, "Cedar")
    seat(unit, "Elm", "1", sbp=70).sessions.update(started_at=timezone.now())
    assert layout(screen) == [("2", None), ("10", "Ash"), ("1", "Elm"), ("", "Cedar")]

    # Ash's session was never closed, and must not hide, or be hidden by, the next in that chair.
    seat(unit, "Fir", "10")
    assert layout(screen) == [("2", None), ("10", "Fir"), ("1", "Elm"), ("10", "Ash"), ("", "Cedar")]


def test_a_patient_with_no_chair_moves_nobody_sideways(unit):
    screen = paired_screen(unit)
    for number in range(16):
        seat(unit, f"Ash{number}", str(number))
    before = poll(screen).context["columns"]

    seat(unit, "Birch")
    after = poll(screen).context
    assert (before, after["columns"], after["rows"]) == (4, 4, 5)


def test_a_low_with_no_session_open_is_on_the_wall(unit, patient):
    device(unit)(reading(1, sbp=71, dbp=40))
    page = poll(paired_screen(unit)).text
    assert "<b>71</b>" in page
    assert "No session is open" in page


def test_more_chairs_cost_no_more_queries_and_each_patient_is_audited_once(unit):
    turn_on_warnings(unit)
    screen = paired_screen(unit)

    def queries_of_a_poll():
        poll(screen)
        with CaptureQueriesContext(connection) as queries:
            poll(screen)
        return len(queries)

    seat(unit, "Ash", "1", risk=0.1)
    few = queries_of_a_poll()
    for number in range(2, 10):
        seat(unit, f"Birch{number}", str(number), risk=0.1)

    assert queries_of_a_poll() == few
    assert AuditedPatient.objects.filter(entry__subject__contains="Main bay").count() == 9


def test_a_screen_reloads_after_an_upgrade(unit):
    assert paired_screen(unit).get("/display/", {"release": "0.0.1"}, headers=POLL)["HX-Refresh"] == "true"
