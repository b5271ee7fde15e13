from playwright.sync_api import expect

from clinic.models import Alert
from clinic.worker import runner
from tests.clinic.bedsides import seat, turn_on_warnings
from tests.clinic.live_ward import approve_model, device, minutes_ago, open_session, reading, score


def test_from_choosing_a_threshold_to_replaying_the_session(page_of, unit, patient, nephrologist):
    approve_model()
    patient.family_name = "<b>Test</b>"
    patient.save()
    session, post = open_session(patient), device(unit)
    score()
    page = page_of(nephrologist)
    page.get_by_role("link", name="Live board").click()
    tile = page.get_by_role("article", name="<b>Test</b>")
    expect(tile).to_contain_text("Overdue")

    page.get_by_role("link", name="Early warnings").click()
    page.get_by_role("radio", name="Most lows caught").check()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Early warnings at a risk of")).to_be_visible()

    post([reading(60, sbp=130, dbp=75), reading(30, sbp=110, dbp=65), reading(2, sbp=92, dbp=55)])
    score()
    expect(tile).to_contain_text("92/55", timeout=15_000)
    expect(page).to_have_title("(1) Live board · Euvolem")
    tile.get_by_role("link", name="Answer").click()
    page.get_by_label("Reduced or paused ultrafiltration").check()
    page.get_by_role("button", name="Acknowledge").click()
    expect(tile).to_contain_text("Raised")
    assert Alert.objects.get().actions == ["reduced_uf"]

    session.ended_at = minutes_ago(1)
    session.save()
    tile.get_by_role("link", name="<b>Test</b>").click()
    expect(page.get_by_text("Waiting to start")).to_be_visible()
    runner.drain(kind="risk-curve")
    page.get_by_role("slider").press("End")
    expect(page.locator(".step:visible")).to_contain_text("Systolic 92 mmHg")
    expect(page.locator(".js-plotly-plot")).to_contain_text("Risk: fall of 20")
    expect(page.get_by_role("table")).to_contain_text("Reduced or paused ultrafiltration")


def test_risks_are_hidden_when_the_board_stops_updating(page_of, unit, nurse):
    turn_on_warnings(unit)
    seat(unit, "Ash", risk=0.07)
    page = page_of(nurse)
    page.route(
        "**/board/?page=1",
        lambda route: route.fulfill(status=204) if "x-poll" in route.request.headers else route.fallback(),
    )
    page.goto("/board/")
    expect(page.get_by_text("7%")).to_be_visible()
    expect(page.get_by_text("Risks are hidden")).to_be_hidden()
    page.evaluate("document.getAnimations().forEach((animation) => animation.finish())")
    expect(page.get_by_text("7%")).to_be_hidden()
    expect(page.get_by_text("Risks are hidden")).to_be_visible()
