import random
import re
from collections import Counter
from datetime import date, timedelta
from io import BytesIO

import pytest
from bs4 import BeautifulSoup
from openpyxl import load_workbook

from clinic import exporting, records
from clinic.accounts.actors import SYSTEM
from clinic.demo.simulation import Size, simulate
from clinic.jobs import staleness
from clinic.models import Alert, AuditEntry, MissedSession, Patient, Session
from clinic.records.alert_answers import Answer, acknowledge_alert, amend_answer
from clinic.worker import runner
from tests.clinic import recount
from tests.clinic.ward_records import NOW, at, finished, lab, person, rows, summarise, text, thrice_weekly
from tests.clinic.ward_records import set_clock as set_clock

SIZE = Size(
    current_patients=18, children=4, past_patients=60, session_days=125, minute_days=0, dense_children=1
)
PACK = "/unit/quality/"
MONTHS = ["2025-09", "2025-10", "2025-11", "2025-12", "2026-01"]
OF_PATIENTS = ("fluid", "dose", *recount.RANGES)
OF_SESSIONS = ("hypotension", "ultrafiltration", "shortened")


@pytest.fixture
def simulated(unit):
    """A simulated unit, with what the simulator lacks: missed and shortened sessions, slips, alerts and deaths."""
    for kind, table in simulate(SIZE, seed=5, now=NOW).tables.items():
        records.store(records.check(kind, table, SYSTEM, unit))

    chance = random.Random(5)
    sessions = list(Session.objects.exclude(ended_at=None).order_by("patient__identifier", "started_at"))
    for session in chance.sample(sessions, 25):
        day = session.started_at.date() - timedelta(days=1)
        MissedSession.objects.create(patient_id=session.patient_id, date=day, reason="No transport")
    for session in chance.sample(sessions, 40):
        lasted = (session.ended_at - session.started_at) / timedelta(minutes=1)
        session.planned_minutes = chance.choice([lasted + 14, lasted + 15, lasted + 45])
        session.save()
    for session in chance.sample([each for each in sessions if each.post_weight_kg], 60):
        # A wheelchair on the scale.
        session.post_weight_kg += 18
        session.save()
    Alert.objects.bulk_create(an_alert(session, chance) for session in chance.sample(sessions, 120))

    # One dies in the month of their last session, and one in the next.
    for patient, died in zip(
        Patient.objects.filter(left_on=None), [date(2025, 11, 25), date(2025, 12, 9)], strict=False
    ):
        for table, dated_by in (("sessions", "started_at"), ("labs", "sampled_at"), ("bcm", "measured_at")):
            getattr(patient, table).filter(**{f"{dated_by}__gte": at(55)}).delete()
        records.add(
            "outcomes", {"patient_id": patient.identifier, "date": died, "outcome": "death"}, SYSTEM, unit
        )
    summarise(patient)


def an_alert(session, chance):
    when = session.started_at + timedelta(hours=2)
    raised = when + timedelta(minutes=chance.choice([0, 4]))
    waited = chance.choice([None, 1, 5, 6, 30])
    return Alert(
        patient_id=session.patient_id,
        cause=chance.choice(Alert.Cause.values),
        at=when,
        raised_at=raised,
        acknowledged_at=waited and raised + timedelta(minutes=waited),
        actions=chance.sample(Alert.Action.values, chance.randint(0, 2)) if waited else [],
        withdrawn_at=raised if chance.random() < 0.1 else None,
    )


def figures_on(response):
    """By the name in its link, the words in each figure's cells, as a reader sees them."""
    found = {}
    for row in BeautifulSoup(response.text, "html.parser").select("tbody tr"):
        if link := row.select_one("a.lead"):
            found[link["href"].split("/")[-2]] = [" ".join(cell.text.split()) for cell in row.select("td")]
    return found


def value_of(counts, figure):
    if re.match("deaths|.*-alerts|action-", figure):
        return counts[figure, "count"]
    return round(100 * counts[figure, "count"] / counts[figure, "of"], 1) if counts[figure, "of"] else None


def cells_for(figure, counts, before, is_finished):
    """What the page should say: the figure, the change, and how many were not measured."""
    now, was = value_of(counts, figure), value_of(before, figure) if before else None
    is_share = isinstance(now, float)
    shown = f"{now:.1f}% {counts[figure, 'count']} of {counts[figure, 'of']} " if is_share else f"{now}"

    change = "nothing to compare"
    if was is not None:
        change = f"was {was:.1f}%" if is_share else f"was {was}"
        if is_share or is_finished:
            step = f"{now - was:+.1f} points" if is_share else f"{now - was:+}"
            change = f"{'no change' if now == was else step.replace('-', '−')} {change}"

    due = "patients" if figure in OF_PATIENTS else "sessions" if figure in OF_SESSIONS else ""
    unmeasured = counts[due] - counts[figure, "of"]
    return [shown, change, due and str(unmeasured)]


def test_every_figure_equals_a_count_from_the_exports(simulated, client_of, nurse):
    exports = {
        kind: "".join(exporting.csv_chunks(kind, Patient.objects.all(), SYSTEM)) for kind in recount.FILES
    }
    by_shift = recount.recount(exports, NOW)
    every_figure = {key[0] for counts in by_shift.values() for key in +counts if isinstance(key, tuple)}
    assert len(every_figure) == 23

    def expected(month, shift):
        wanted = {"": ["m", "a", "e", ""], "none": [""]}.get(shift, [shift])
        return sum((by_shift[month, each] for each in wanted), Counter())

    client, compared = client_of(nurse), 0
    for earlier, month in zip(["2025-08", *MONTHS], MONTHS, strict=False):
        for shift in ("", "m", "a", "e", "none"):
            counts, before = expected(month, shift), expected(earlier, shift)
            shown = figures_on(client.get(PACK, {"month": month, "shift": shift}))
            assert shown.keys() == {
                each for each in every_figure if counts and value_of(counts, each) is not None
            }

            for figure, (value, change, unmeasured, *_) in shown.items():
                wanted = cells_for(figure, counts, before, is_finished=month != MONTHS[-1])
                assert [re.sub("[a-z]+$", "", value), change, unmeasured] == wanted, (month, shift, figure)
                compared += 1
    assert compared > 300

    # The spreadsheet, the lists of patients and Trends say the same.
    december = expected("2025-12", "")
    sheets = workbook_of(client, month="2025-12")
    names = list(figures_on(client.get(PACK, {"month": "2025-12"})))
    for figure, line in zip(names, sheets["Figures"], strict=False):
        assert (line["Value"], line["Count"]) == (value_of(december, figure), december[figure, "count"])
        assert sum(row[line["Figure"]] for row in sheets["Patients"]) == december[figure, "count"]
    assert [line["Value"] for line in sheets["Figures"] if line["Shift"] == "Morning"] == [
        value_of(expected("2025-12", "m"), figure) for figure in names
    ]

    trends = next(row for row in client.get("/unit/trends/").context["table"].rows if row[0] == "Dec 2025")
    for figure in ("fluid", "hypotension", "ultrafiltration", "dose"):
        off_target = december[figure, "of"] - december[figure, "count"]
        assert f"({off_target} of {december[figure, 'of']})" in " ".join(trends)
        behind = client.get(f"{PACK}{figure}/", {"month": "2025-12"}).context["rows"]
        assert sum(row.flagged for row in behind) == off_target


def workbook_of(client, **chosen):
    """Each sheet's rows, by heading. A formula would come back as its result."""
    content = b"".join(client.get(f"{PACK}pack.xlsx", chosen).streaming_content)
    sheets = {sheet.title: list(sheet.values) for sheet in load_workbook(BytesIO(content), data_only=True)}
    return {
        name: [dict(zip(heads, row, strict=True)) for row in body] for name, (heads, *body) in sheets.items()
    }


@pytest.fixture
def ward(unit, other_unit):
    """In December: Ash is anaemic and then dies, Birch was not tested, and Cedar is a child."""
    ash, birch = thrice_weekly(person(unit, "Ash")), thrice_weekly(person(unit, "Birch"), hour=12)
    cedar = thrice_weekly(person(unit, "Cedar", born=date(2018, 1, 1)))
    for patient, test, value, days_ago in [
        (ash, "hemoglobin", 11, 40),
        (ash, "hemoglobin", 8.9, 20),
        (cedar, "hemoglobin", 11, 20),
        (cedar, "albumin", 2.5, 20),
    ]:
        lab(patient, test, value, at(days_ago))
    lab(ash, "hemoglobin", 11, at(19), timing="post")
    records.add("outcomes", {"patient_id": "ID-Ash", "date": NOW.date(), "outcome": "death"}, SYSTEM, unit)

    harbour = thrice_weekly(person(other_unit, "Harbour"))
    lab(harbour, "hemoglobin", 7, at(20))
    summarise(harbour)
    summarise(birch)
    return birch


def test_a_figure_leads_to_this_units_patients_including_those_who_have_died(ward, client_of, nurse):
    client = client_of(nurse)
    assert figures_on(client.get(PACK))["hemoglobin"][0] == "50.0% 1 of 2 patients"

    anaemic = rows(client.get(f"{PACK}hemoglobin/"))
    assert list(anaemic) == ["Ash"]
    assert "8.9 g/dL on 25 Dec 2025: low; range 10.0–12.0" in anaemic["Ash"]
    assert AuditEntry.objects.latest("pk").patients.get().patient.name == "Ash"

    assert list(rows(client.get(f"{PACK}hemoglobin/", {"show": "unmeasured"}))) == ["Birch"]
    assert list(rows(client.get(f"{PACK}hemoglobin/", {"show": "unmeasured", "shift": "m"}))) == []
    assert "no range for this age" in rows(client.get(f"{PACK}albumin/", {"show": "unmeasured"}))["Cedar"]


def test_a_doubtful_weight_gives_the_same_dose_on_every_page(unit, client_of, nurse):
    patient = thrice_weekly(person(unit, "Elm"), uf_removed_ml=2000)
    session = patient.sessions.filter(started_at__month=12).latest("started_at")
    session.post_weight_kg += 18
    session.save()
    lab(patient, "bun", 60, session.started_at)
    lab(patient, "bun", 18, session.ended_at, timing="post")
    summarise(patient)

    # Daugirdas: −ln(0.3 − 0.008 × 4) + (4 − 3.5 × 0.3) × 2 / 88.
    for page in (f"/patients/{patient.pk}/labs/", "/unit/", f"{PACK}dose/?show=all"):
        assert "1.38" in text(client_of(nurse).get(page)), page


def test_the_spreadsheet_keeps_text_as_text_and_is_audited(ward, client_of, nurse):
    typed = {"Ash": ("00123", "=1+1"), "Birch": ("1E5", "{=1+1}"), "Cedar": ("3-4", "mailto:Zoë")}
    for name, (identifier, family_name) in typed.items():
        Patient.objects.filter(family_name=name).update(identifier=identifier, family_name=family_name)

    sheets = workbook_of(client_of(nurse))
    assert {(row["ID"], row["Name"]) for row in sheets["Patients"]} == set(typed.values())
    entry = AuditEntry.objects.get(action="export")
    assert (entry.user, entry.patients.count()) == (nurse, 3)


def test_a_patient_who_has_just_moved_away_is_no_longer_named(ward, other_unit, client_of, nurse):
    Patient.objects.filter(family_name="Ash").update(unit=other_unit)
    assert list(rows(client_of(nurse).get(f"{PACK}hemoglobin/"))) == []
    assert [row["Name"] for row in workbook_of(client_of(nurse))["Patients"]] == ["Birch", "Cedar"]


def test_an_answer_and_its_amendment_reach_the_pack(ward, client_of, nurse):
    alert = Alert.objects.create(patient=ward, cause="low", at=at(2, 13), raised_at=at(2, 13), sbp=70)
    summarise(ward)

    def shown(*figures):
        runner.drain(arguments__topic=staleness.SUMMARIES)
        page = figures_on(client_of(nurse).get(PACK, {"month": "2026-01"}))
        return [page[figure][0].split()[0] for figure in figures]

    assert shown("answered") == ["0.0%"]
    acknowledge_alert(alert, Answer(["cooled"]), nurse)
    assert "do not include the newest" in text(client_of(nurse).get(PACK))
    assert shown("answered", "answered-promptly", "action-cooled") == ["100.0%", "0.0%", "1"]
    amend_answer(alert, Answer(["doctor"]), nurse, "Ticked the wrong box")
    assert shown("action-cooled", "action-doctor") == ["0", "1"]


def test_a_merge_counts_one_person_once(ward, unit, client_of, nephrologist):
    finished(twin := person(unit, "Twin"), at(20))
    summarise(twin)
    assert "4 patients and 22 sessions" in text(client_of(nephrologist).get(PACK))

    records.merge(twin, ward, nephrologist, "Registered twice")
    runner.drain(arguments__topic=staleness.SUMMARIES)
    assert "3 patients and 22 sessions" in text(client_of(nephrologist).get(PACK))


def test_an_empty_month_says_so_and_a_senseless_one_is_not_found(ward, client_of, nurse):
    client = client_of(nurse)
    assert "Nothing is on record" in text(client.get(PACK, {"month": "1999-01"}))
    for address in ("?month=2025-13", "?month=0001-01", "?shift=x", "nonsense/", "pack.xlsx?month=May"):
        assert client.get(PACK + address).status_code == 404
