from copy import deepcopy

from playwright.sync_api import expect

from clinic.settings.security import PLOTLY_MAP_STYLES
from tests import furnished
from tests.mortality_unit import store_model


def test_plots_are_drawn_when_a_newer_plotly_has_other_styles_for_its_maps(
    browser, live_server, transactional_db, nephrologist, settings
):
    """The policy then refuses that one style sheet, as it does here with its hash taken out."""
    policy = deepcopy(settings.CONTENT_SECURITY_POLICY)
    policy["DIRECTIVES"]["style-src"].remove(PLOTLY_MAP_STYLES)
    settings.CONTENT_SECURITY_POLICY = policy
    store_model(nephrologist.units.get())
    with browser.new_context() as context:
        for name, cookie in furnished.client_for(nephrologist).cookies.items():
            context.add_cookies([{"name": name, "value": cookie.value, "url": live_server.url}])
        page = context.new_page()
        with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
            page.goto(f"{live_server.url}/survival/")
        expect(page.locator(".legendtext")).to_have_count(3, timeout=30_000)
        # Plotly lays its layers over each other by a rule in its other style sheet.
        expect(page.locator(".main-svg").first).to_have_css("position", "absolute")
