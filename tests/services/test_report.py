"""The report, in the `chromium` that is on the PATH."""

import random
import shutil

import pytest
from harness import Project
from playwright.sync_api import expect, sync_playwright

MARKUP = "</script><img src=x onerror=alert(1)>"
ORDERS = f"""CREATE STREAMING TABLE orders (CONSTRAINT `{MARKUP}` EXPECT (n > 0) ON VIOLATION DROP ROW) COMMENT '{MARKUP}'
AS SELECT * FROM STREAM read_files('in', format => 'csv', schema => 'id INT, n INT, shop STRING');
CREATE VIEW doubled AS SELECT id, shop, n * 2 AS twice FROM orders WHERE id > 0;
CREATE MATERIALIZED VIEW shops AS SELECT 'a' AS shop, 'north' AS region;
CREATE MATERIALIZED VIEW totals AS SELECT region, sum(twice) AS total, rank() OVER (ORDER BY max(id)) AS place
FROM doubled JOIN shops USING (shop) GROUP BY ROLLUP (region);
CREATE MATERIALIZED VIEW mixed AS SELECT explode(array(n, id)) AS v FROM orders UNION ALL SELECT total FROM totals;
CREATE STREAMING TABLE merged (id INT, amount INT);
CREATE FLOW m AS MERGE INTO merged t USING (SELECT * FROM STREAM orders) s ON t.id = s.id
WHEN NOT MATCHED THEN INSERT (id, amount) VALUES (s.id, s.n);
CREATE STREAMING TABLE versions FLOW AUTO CDC FROM STREAM(orders) KEYS (id) SEQUENCE BY n STORED AS SCD TYPE 2;
CREATE MATERIALIZED VIEW broken AS SELECT 1 / (n - 7) AS x FROM orders;
CREATE MATERIALIZED VIEW below AS SELECT * FROM broken;"""


@pytest.fixture
def open_report():
    """Fails the test if the page asks for anything, opens a dialog or has an error."""
    trouble = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
        for event in ["dialog", "pageerror", "console"]:
            page.on(event, lambda cause: trouble.append(cause))

        def load(project):
            project.cli("report")
            page.goto((project.root / "report.html").as_uri())
            return page

        yield load
    assert trouble == []


def choose(page, name):
    page.locator("#search").fill("")
    page.locator("nav").get_by_text(name).first.click()
    expect(page.locator("section:visible h2")).to_contain_text(name)
    return page.locator("section:visible")


def made_from(page, name):
    rows = choose(page, name).locator(".columns tr[id]").all()
    return {row.locator("b").inner_text(): row.locator("td:nth-child(2) a").all_inner_texts() for row in rows}


def test_it_shows_states_history_and_lineage(tmp_path, open_report):
    project = Project(tmp_path)
    project.sql(ORDERS)
    expect(open_report(project).locator("#overview")).to_contain_text("has not run yet")
    for day, rows in enumerate(["1,5,a", "2,7,a\n3,-1,a"]):
        (tmp_path / f"in/{day}.csv").write_text(f"id,n,shop\n{rows}\n")
        project.cli("run", status=day)
    page = open_report(project)
    for state, name in [("failed", "broken"), ("skipped", "below"), ("unchanged", "shops"), ("source", "in")]:
        expect(page.locator(f".node.{state}")).to_contain_text([name])
    expect(page.locator(".timeline tr")).to_have_count(8)

    panel = choose(page, "orders")
    assert page.locator("img").count() == 0 and panel.get_by_text(MARKUP, exact=True).count() == 2
    expect(panel.locator(".outcome")).to_contain_text("1 new file")
    rates = panel.locator("figure").last.locator("i").all()
    assert [bar.get_attribute("title").split()[-1] for bar in rates] == ["100%", "50%"]
    expect(choose(page, "broken").locator(".outcome")).to_contain_text("by zero")

    assert made_from(page, "doubled")["twice"] == ["orders.n"]
    totals = {"region": ["shops.region"], "total": ["doubled.twice"], "place": ["doubled.id"]}
    assert made_from(page, "totals") == totals
    assert made_from(page, "mixed") == {"v": ["orders.id", "orders.n", "totals.total"]}
    assert made_from(page, "merged")["amount"] == ["orders.n"]
    assert made_from(page, "versions")["__START_AT"] == ["orders.n"]
    page.locator("section:visible .columns a").first.click()
    expect(page.locator("tr:target b")).to_have_text("id")


def test_one_of_500_datasets_is_found_and_readable(tmp_path, open_report):
    project, numbers = Project(tmp_path), random.Random(5)

    def query(number):
        inputs = numbers.sample(range(max(0, number - 120), number), 2) if number >= 40 else []
        return " UNION ".join(f"SELECT id FROM d{other:03}" for other in inputs) or "SELECT 1 AS id"

    project.sql("".join(f"CREATE MATERIALIZED VIEW d{number:03} AS {query(number)};" for number in range(500)))
    page = open_report(project)
    expect(page.locator(".node")).to_have_count(500)
    page.locator("#search").fill("d321")
    expect(page.locator("nav li:visible")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.locator("section:visible h2")).to_have_text("default.d321")
    for name in ["d321", *page.locator("section:visible .links a").all_inner_texts()]:
        node = page.locator(".node:visible", has_text=name)
        expect(node).to_be_in_viewport()
        assert node.bounding_box()["height"] > 20
    node.click()
    expect(page.locator("section:visible h2")).to_contain_text(name)
    page.get_by_text("Show all").click()
    expect(page.locator(".node:visible")).to_have_count(500)
