from playwright.sync_api import expect

from clinic.models import Alert
from tests.clinic.live_ward import device, minutes_ago, open_session, reading

# Notes how loud each tone is, since a test cannot listen.
LISTEN = """
window.gains = [];
const setValue = AudioParam.prototype.setValueAtTime;
AudioParam.prototype.setValueAtTime = function (gain, time) {
  window.gains.push(gain);
  return setValue.call(this, gain, time);
};
"""


def test_a_low_reaches_any_page_grows_louder_and_is_answered(page_of, unit, patient, nurse):
    patient.family_name = "<b>Test</b>"
    patient.save()
    open_session(patient)
    page = page_of(nurse)
    page.clock.install()
    page.goto("/patients/")
    page.evaluate(f"() => {{ {LISTEN} }}")
    strip = page.get_by_role("region", name="Alerts")

    def poll():
        with page.expect_response("**/alerts/?*"):
            page.clock.fast_forward(5_000)

    page.get_by_text("nurse", exact=True).click()
    page.get_by_role("button", name="Alert chime: off").click()
    page.evaluate("gains.length = 0")

    device(unit)(reading(0, sbp=78, dbp=44))
    poll()
    expect(strip.get_by_role("listitem")).to_contain_text("<b>Test</b>")
    first_gain = page.wait_for_function("gains[0]").json_value()

    Alert.objects.update(raised_at=minutes_ago(6))
    poll()
    expect(strip.get_by_role("listitem")).to_contain_text("waiting 6 min")
    page.wait_for_function("first => gains.at(-1) > first", arg=first_gain)

    strip.get_by_role("link", name="Answer").click()
    page.get_by_label("Gave fluid").check()
    page.get_by_label("Fluid given (mL)").fill("200")
    page.get_by_role("button", name="Acknowledge").click()

    expect(page).to_have_url("/patients/")
    expect(strip.get_by_role("listitem")).to_contain_text("Recheck overdue")
    assert Alert.objects.get().fluid_ml == 200
