"""The page in a real browser. One browser and one page serve all the tests."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

from lra_bench.cli import app
from lra_bench.runs.study import StudyRecord, write_study
from tests.results.conftest import write_run

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")

LRA = ("listops", "text", "retrieval", "image", "pathfinder", "pathx")
MARKUP = "<b>x</b></script><img src=y>&lt;"
SCORES = {"legs": (0.80, 0.81, 0.82), "lin": (0.901, 0.909, 0.92), MARKUP: (0.095, 0.095, 0.095)}
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 700}
PATIENCE_MS = 120_000


def write_lra_study(runs):
    for task in LRA:
        for number, (init, scores) in enumerate(SCORES.items()):
            for seed, score in enumerate(scores):
                settings = {"model.init": init, "train.lr": 0.004}
                run = write_run(runs / f"{task}-{number}-{seed}", score, settings, task=task, seed=seed)
                if task != "image":
                    run.curves_file.unlink()
    cause = f"Not finite by step 50. {MARKUP}"
    settings = {"model.init": "gaussian", "train.lr": 0.004, "train.clip_norm": 2.0}
    write_run(runs / "unstable", None, settings, seed=7, status="diverged", error=cause)
    write_study(runs, StudyRecord("starts", f"Which one is best? {MARKUP}"))


@pytest.fixture(scope="module")
def complaints():
    """Errors of the page, and whatever it asked for beyond itself."""
    return []


@pytest.fixture(scope="module")
def opened(tmp_path_factory, complaints):
    runs = tmp_path_factory.mktemp("runs")
    write_lra_study(runs)
    path = runs / "report.html"
    options = ["--by", "model.init", "--baseline", "model.init=legs", "--output", str(path)]
    assert CliRunner().invoke(app, ["report", str(runs), *options], catch_exceptions=False).exit_code == 0
    flags = ["--disable-gpu", "--disable-software-rasterizer", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_context(viewport=DESKTOP, offline=True).new_page()
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        page.on("pageerror", complaints.append)
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("request", lambda to: to.url.startswith(("data:", path.as_uri())) or complaints.append(to.url))
        page.goto(path.as_uri())
        yield page
        browser.close()


@pytest.fixture
def page(opened):
    opened.set_viewport_size(DESKTOP)
    return opened


def as_seen(rows):
    """The text of each row's cells, from the top of the screen down."""
    found = rows.evaluate_all(
        "rows => rows.map(row => [row.getBoundingClientRect().top, [...row.cells].map(cell => cell.textContent)])"
    )
    return [cells for _, cells in sorted(found)]


def test_it_needs_no_network_and_users_text_stays_text(page, complaints):
    expect(page.locator(".legendtext")).to_have_text([MARKUP, "legs", "lin"])
    assert page.locator("header p").first.inner_text() == f"Which one is best? {MARKUP}"
    assert page.locator("img[src=y], td b, header b").count() == 0
    assert page.locator("img").evaluate_all("images => images.filter(image => image.naturalWidth).length") == 12
    assert complaints == []


def test_it_tells_a_newcomer_what_was_run_and_found(page):
    assert page.title() == page.locator("h1").inner_text() == "starts"
    task = page.locator("#task-image")
    assert "CIFAR" in task.locator(".description").inner_text()
    assert task.locator(".finding").inner_text().startswith("lin has the highest mean accuracy, 91.00%.")
    assert "train.lr 0.004" in page.locator("#settings").inner_text()
    legend = page.locator("#overview .legend").inner_text()
    assert all(text in legend for text in ("! Includes", "† Includes", "k/n: only", "Bold:", "far larger models"))


def test_the_lra_average_stands_beside_the_published_ones(page):
    assert page.locator("#overview thead th").last.inner_text() == "LRA average"
    averages = {row[0]: row[-1] for row in as_seen(page.locator("#overview tbody tr"))}
    assert [averages[name] for name in ("legs", "lin", MARKUP, "gaussian")] == ["81.00", "91.00", "9.50!", ""]
    assert averages["S4-LegS"] == "86.09†"
    assert page.locator("#overview td.best").last.inner_text() == "91.00"


def test_the_table_across_tasks(page):
    rows = {name: cells for name, *cells in as_seen(page.locator("#across-tasks tbody tr"))}
    assert [rows["lin"][index] for index in (0, 1, 2, 4)] == ["legs", "6", "+10.00", "1.00"]
    assert rows[MARKUP][2] == "-71.50"


def test_every_run_has_its_seed_state_error_and_settings(page):
    runs = page.locator("#task-image .every-run")
    runs.locator("summary").click()
    expect(runs.locator("tbody tr")).to_have_count(10)
    assert runs.locator("tr", has_text="unstable").locator("td").all_inner_texts()[:8] == [
        *("gaussian", "7", "diverged", "–", "–", "5.0m"),
        f"Not finite by step 50. {MARKUP}",
        "model.init=gaussian, train.clip_norm=2.0",
    ]


def test_a_click_on_a_name_isolates_its_curves(page):
    traces, name = page.locator(".scatterlayer .trace"), page.locator(".legendtoggle").nth(1)
    expect(traces).to_have_count(12)  # A mean and a range for three rows, in two panels.
    name.click()
    expect(traces).to_have_count(4)
    assert set(traces.evaluate_all("traces => traces.map(each => each.__data__[0].trace.name)")) == {"legs"}
    name.click()
    expect(traces).to_have_count(12)


def test_a_heading_sorts_by_value_and_keeps_published_rows_apart(page):
    seen = []
    for heading in ("image", "image", "init"):
        page.locator("#overview thead th", has_text=heading).click()
        names = [row[0] for row in as_seen(page.locator("#overview tbody tr"))]
        seen.append(names[:5] + [name for name in names if name in ("S4-LegS", "S4-FouT")])
    assert seen == [
        ["lin", "legs", MARKUP, "gaussian", "Published", "S4-FouT", "S4-LegS"],
        [MARKUP, "legs", "lin", "gaussian", "Published", "S4-LegS", "S4-FouT"],
        [MARKUP, "gaussian", "legs", "lin", "Published", "S4-LegS", "S4-FouT"],
    ]


def test_columns_line_up_and_hold_their_text(page):
    cells = page.locator("#overview :is(thead th, td):not(:first-child)")
    boxes = cells.evaluate_all(
        "cells => cells.map(cell => [cell.getBoundingClientRect().right, cell.scrollWidth - cell.clientWidth])"
    )
    assert (len({round(right) for right, _ in boxes}), max(excess for _, excess in boxes)) == (len(LRA) + 1, 0)


def test_row_names_stay_in_sight_on_a_phone(page):
    page.set_viewport_size(PHONE)
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
    table = page.locator("#overview .scroll")
    assert table.evaluate("table => table.scrollLeft = table.scrollWidth") > 2 * PHONE["width"]
    name, *_, average = (cell.bounding_box() for cell in table.locator("tr", has_text="91.00").locator("td").all())
    assert 0 <= name["x"] < name["x"] + name["width"] <= average["x"] <= PHONE["width"] - average["width"]
