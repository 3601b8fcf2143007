"""A model's rules, and the cells that it changes or leaves blank."""

import pytest
from playwright.sync_api import expect

from latentry.models.manifest import RuleSummary
from support.console import ADMIN_KEY, row_of, run, visit
from support.scripted import REPAIR, publish_scripted

pytestmark = pytest.mark.xdist_group("console")


@pytest.fixture(scope="module")
def ruled(keyed):
    signs = [RuleSummary(text=f"c{at} is never negative", share=1, columns=[f"c{at}"]) for at in range(9)]
    rules = [*signs, RuleSummary(text="<i>end is after start", share=0.9996, columns=["end", "start"])]
    yield publish_scripted(keyed.store, "customers", "ruled", "age", rules=tuple(rules)).reference
    keyed.http.delete("/models/ruled").raise_for_status()


def test_rules_are_listed_with_many_signs_folded(page, keyed, ruled):
    visit(page, keyed, "models", ruled, key=ADMIN_KEY)
    expect(row_of(page, "<i>end is after start")).to_contain_text("99.9%")
    expect(page.get_by_text("c8 is never negative")).to_be_hidden()
    page.get_by_text("9 rules about single columns").click()
    expect(row_of(page, "c8 is never negative")).to_contain_text("100%")


def test_changed_cells_are_marked_unless_all_are_smoothed(page, keyed, ruled):
    visit(page, keyed, "models", ruled, "try", task="gaps", key=ADMIN_KEY)
    page.get_by_label("spend").fill("")
    result, _ = run(page, "Fill gaps")
    expect(result.locator("mark")).to_have_count(1)
    expect(row_of(page, "spend").locator("mark")).to_be_visible()

    page.get_by_label("age", exact=True).fill(str(REPAIR))
    page.get_by_label("Only missing").uncheck()
    page.get_by_label("Smooth").check()
    result, reply = run(page, "Fill gaps")
    assert reply["outputs"][0]["age"] != REPAIR
    expect(result.locator("mark")).to_have_count(0)


def test_gaps_can_be_turned_off(page, keyed, ruled):
    visit(page, keyed, "models", ruled, "try", task="synthetic", key=ADMIN_KEY)
    page.get_by_label("Seed").fill("1")
    result, _ = run(page, "Make synthetic rows")
    expect(result.get_by_role("cell", name="–").first).to_be_visible()
    page.get_by_role("checkbox", name="Gaps").uncheck()
    result, _ = run(page, "Make synthetic rows")
    expect(result.get_by_role("cell", name="–")).to_have_count(0)
