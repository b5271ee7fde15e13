"""Makes the manual's screenshots from the demo. Run it with `./run screenshots`; it needs Chromium on PATH."""

import shutil
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from benchmarks.installation import EUVOLEM, Installation, Visitor, free_port, wait_until

FOLDER = Path(__file__).parent / "images"
SCREENS = {"today": "Today", "board": "Live board", "unit": "Unit", "survival": "Survival"}


def main() -> None:
    with Installation() as demo, sync_playwright() as playwright:
        address = f"http://127.0.0.1:{(port := free_port())}"
        demo.start(*EUVOLEM, "demo", "--port", str(port))
        wait_until(
            lambda: Visitor(address).reaches("/health") and (demo.home / "demo/filled").exists(),
            "the demo",
            600,
        )
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 1360, "height": 820})
        page.goto(address)
        page.get_by_role("button", name="Sign in as nephrologist").click()
        page.wait_for_timeout(5000)  # The last model's first predictions.

        def save(name: str) -> None:
            page.wait_for_load_state("networkidle")
            expect(page.locator(".plot:not(.js-plotly-plot):visible")).to_have_count(0)
            page.screenshot(path=FOLDER / f"{name}.png")

        for name, link in SCREENS.items():
            page.get_by_role("navigation", name="Main").get_by_role("link", name=link, exact=True).click()
            save(name)
        page.get_by_role("link", name="Fluid round").click()
        page.locator("tbody").get_by_role("link").first.click()
        save("fluid")


if __name__ == "__main__":
    main()
