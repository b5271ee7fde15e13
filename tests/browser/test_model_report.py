from playwright.sync_api import expect

from clinic.models import ModelVersion
from tests.clinic.api.client import verdicts
from tests.mortality_unit import store_model


def test_a_worse_model_is_read_and_approved_with_a_reason(page_of, nephrologist, unit):
    version = store_model(unit, approve=False)
    ModelVersion.objects.update(verdicts=verdicts("worse"))
    page = page_of(nephrologist)
    page.get_by_role("link", name="Models 1 waiting").click()
    page.get_by_role("link", name=f"Mortality {version.pk}").click()

    drawn = page.locator(".js-plotly-plot")
    expect(drawn).to_have_count(1, timeout=30_000)
    section = page.locator("details", has=page.get_by_role("heading", name="Performance"))
    section.locator("summary").click()
    expect(drawn).to_have_count(1 + section.locator(".plot").count(), timeout=30_000)
    assert 1 < drawn.count() < page.locator(".plot").count()

    page.get_by_label("Why use it anyway?").fill("Age alone misses our young, frail patients")
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("Reason for approval: Age alone misses")).to_be_visible()
    expect(page.get_by_role("link", name="Models", exact=True)).to_be_visible()
