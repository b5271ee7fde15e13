"""Every page in the URL map, in Chromium: no fault in the console, none for axe-core, and none past the edge."""

from axe_playwright_python.sync_playwright import Axe

from clinic.demo.simulation import TINY
from tests import furnished

TABLET = {"width": 820, "height": 1180}
WCAG_22_AA = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]
CHECKS = {
    "runOnly": WCAG_22_AA,
    "rules": {"heading-order": {"enabled": True}},
    "resultTypes": ["violations"],
    "reporter": "no-passes",
    "selectors": False,
    "preload": False,
}
# One call a page, which returns only the faults: carrying axe's whole result to Python is slow.
FIND_FAULTS = """async (checks) => {
    const faults = document.documentElement.scrollWidth > innerWidth ? ["is wider than the screen"] : [];
    // Checking contrast is slow, and a long table's rows repeat. A plot's marks hold no text.
    document.querySelectorAll("tbody tr:nth-child(n + 9), .plot .overplot").forEach((each) => each.remove());
    // A bar at the foot covers whichever row is scrolled under it, so targets are measured with it at rest.
    document.querySelectorAll("#alerts, #grid-status").forEach((each) => (each.style.position = "static"));
    const { violations } = await axe.run(checks);
    return [...faults, ...violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`)];
}"""
UNFOLD = """() => document.querySelectorAll('details.evidence, details:has(.plot)')
    .forEach((each) => (each.open = true))"""
PLOTS_ARE_DRAWN = "() => !document.querySelector('.plot:not(:has(.main-svg))')"
# These differ with what they show. The other pages look the same for each of their examples.
VARIED = {"grid", "model", "session", "upload"}


def one_of_each(pages):
    whole = [page for page in reversed(pages) if page.is_whole]
    return {page.url if page.name in VARIED else page.name: page for page in whole}.values()


def test_every_page_is_accessible_on_a_tablet(live_server, transactional_db, open_page):
    axe, tabs, faults = Axe(), {}, []
    with furnished.stopped_clock():
        for page in one_of_each(furnished.pages(furnished.furnish(TINY))):
            if page.user not in tabs:
                tabs[page.user] = tab = open_page(live_server.url)
                tab.set_viewport_size(TABLET)
                tab.add_init_script(axe.axe_script)
                for name, cookie in furnished.client_for(page.user).cookies.items():
                    tab.context.add_cookies([{"name": name, "value": cookie.value, "url": live_server.url}])
            tab = tabs[page.user]
            tab.goto(page.url)
            tab.evaluate(UNFOLD)
            tab.wait_for_function(PLOTS_ARE_DRAWN)
            faults += [f"{page.url} {fault}" for fault in tab.evaluate(FIND_FAULTS, CHECKS)]
        for tab in tabs.values():
            tab.close()
    assert not faults, "\n".join(faults)
