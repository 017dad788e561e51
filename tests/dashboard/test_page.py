"""The dashboard, driven as a user would."""

import csv
import json
import re

import pytest

import wattnas

from ..analysis.synthetic import DOUBT
from .driving import cell, choose, click_point, downloaded, expect, open_tab, point_at, until


def test_it_opens_on_the_front_whose_finalists_download(page, visit, runs):
    visit()
    front = page.locator("#tab-front")
    until(front, "traces.filter((trace) => trace.name == 'front').length == 3")
    expect(front).to_contain_text("Energy per image (estimated)")
    expect(page).to_have_url(re.compile("experiment=baseline"))
    cheapest = wattnas.open(runs / "baseline" / "run_0").front[0]
    model = downloaded(front.get_by_role("link", name="ONNX").first, named="baseline-run0-")
    assert model == f"full model {cheapest.id}"

    for _ in range(2):
        drawer = click_point(front, trace=1, index=-1)
        expect(drawer).to_contain_text("Confusion matrix")
        drawer.get_by_role("button", name="Close").click()
        expect(drawer).to_be_hidden()
        expect(page.locator(".mantine-Drawer-overlay")).to_be_hidden()


def test_an_experiment_is_picked_and_shows_its_settings_and_progress(page, visit):
    visit(tab="settings")
    expect(page.get_by_role("row", name="strategy denser")).to_be_visible()
    choose(page, "Experiment", "power")
    expect(page.get_by_role("row", name="fitness frugal")).to_be_visible()
    expect(page.get_by_text("12 generations, 60 candidates, 3 failed")).to_have_count(3)


def test_two_experiments_compare_with_runs_and_generations_of_their_own(page, visit):
    visit(tab="charts", rows=1, columns=1)
    choose(page, "Compare with", "power")
    chart, power = cell(page, "1.1"), page.locator("[data-experiment=power]")
    until(chart, "curves.map((each) => each.name + each.x.length) == 'baseline8,power12'")
    until(chart, "traces.filter((trace) => trace.fill == 'toself').length == 2")
    point_at(chart, trace=-1, index=4)
    for name, colour in (("baseline", "rgb(18, 163, 122)"), ("power", "rgb(232, 137, 12)")):
        label = chart.locator(".hovertext", has_text=f"{name}: ")
        expect(label.locator("path")).to_have_css("fill", colour)

    power.get_by_role("slider").first.press("ArrowRight")
    until(chart, "curves.map((each) => each.x[0]) == '0,1'")
    power.get_by_label("Run 0").uncheck()
    power.get_by_label("Run 2").uncheck()
    until(chart, "traces.filter((trace) => trace.fill == 'toself').length == 1")
    power.get_by_text("All individuals").click()
    individuals = "traces.some((trace) => trace.mode == 'markers' && trace.x.length > 50)"
    until(chart, individuals)

    page.reload()
    until(chart, f"{individuals} && curves.map((each) => each.x[0]) == '0,1'")
    expect(power.get_by_label("Run 0")).not_to_be_checked()
    expect(page.locator("[data-experiment=baseline]").get_by_label("Run 0")).to_be_checked()


def test_the_grid_keeps_its_charts_when_resized(page, visit):
    visit(tab="charts", experiment="power", rows=1)
    chart = cell(page, "1.2")
    choose(chart, "First metric", "Validation accuracy, early")
    until(chart, "curves[0].name == 'Validation accuracy, early' && axes.yaxis.range[0] > 0")
    choose(chart, "Second metric", "Power (estimated)")
    until(chart, "axes.yaxis2?.title.text == 'Power (estimated)'")
    chart.get_by_role("switch").uncheck()
    loose = "axes.yaxis.range[0] == 0 && axes.yaxis2?.range[0] == 0"
    until(chart, loose)

    for size, count, charts in (("columns", "1", 1), ("rows", "2", 2), ("columns", "3", 6)):
        page.locator(f"[data-key={size}]").get_by_text(count).click()
        expect(page.locator("[data-place]")).to_have_count(charts)
    until(chart, f"{loose} && curves[0].name == 'Validation accuracy, early'")


def test_hover_is_linked_between_charts_of_one_sync_id(page, visit):
    visit(tab="charts", rows=1, columns=3)
    first, second, third = (cell(page, f"1.{column}") for column in (1, 2, 3))
    third.get_by_label("Sync ID").fill("other")
    expect(page).to_have_url(re.compile("sync.1.3=other"))
    until(second, "true")
    until(third, "true")
    point_at(first, trace=-1, index=4)
    expect(second.locator(".axistext")).to_have_text("4")
    expect(third.locator(".hovertext")).to_have_count(0)
    page.mouse.move(0, 0)
    expect(second.locator(".hovertext")).to_have_count(0)


def test_a_point_of_a_curve_opens_its_individual_and_back_undoes_each_step(page, visit):
    visit(tab="settings", experiment="power", rows=1, columns=1)
    open_tab(page, "Charts")
    drawer = click_point(cell(page, "1.1"), trace=-1, index=-2)
    child = drawer.get_by_role("heading", level=2).inner_text()
    for name in ("Generation", "Fitness", "Training time", "Epochs", "Parameters"):
        expect(drawer.get_by_role("term").filter(has_text=name)).to_be_visible()
    expect(
        drawer.get_by_role("row", name=re.compile(r"features .*conv.*J \(est.\)"))
    ).to_be_visible()
    expect(drawer.get_by_role("row", name=re.compile(r"early .*W \(est.\)"))).to_be_visible()
    until(drawer, "traces.filter((trace) => trace.type == 'bar').length == 2")
    expect(drawer.get_by_text("Training loss")).to_be_visible()

    step = drawer.get_by_role("listitem").first
    expect(step.locator("pre")).to_contain_text(re.compile("layer|middle_point"))
    parent = step.get_by_role("button").inner_text()
    step.get_by_role("button").click()
    expect(drawer.get_by_role("heading", level=2)).to_have_text(re.compile(f"{parent}$"))

    page.go_back()
    expect(drawer.get_by_role("heading", level=2)).to_have_text(child)
    page.go_back()
    expect(drawer).to_be_hidden()
    page.go_back()
    expect(page.locator("#tab-settings")).to_be_visible()
    expect(page.get_by_role("tab", name="Settings")).to_have_attribute("aria-selected", "true")
    page.go_forward()
    expect(page.locator("#tab-charts")).to_be_visible()


def test_a_link_opens_a_finalist_with_its_confusion_and_partitions(page, visit, runs):
    number = wattnas.open(runs / "power" / "run_1").best().id
    visit(tab="settings", candidate=f"power:1:{number}")
    drawer = page.get_by_role("dialog")
    matrix = drawer.locator("figure", has_text="Confusion matrix")
    until(matrix, "traces[0].y == 'cat,dog,wren' && traces[0].text[1][0] == '12'")
    assert downloaded(drawer.get_by_role("link", name="early")) == f"early model {number}"


def test_the_search_tab_shows_layers_mutations_and_predictions(page, visit):
    visit(tab="search", experiment="guided")
    figures = page.locator("figure")
    until(figures.nth(0), "traces.some((trace) => trace.name == 'conv' && trace.stackgroup)")
    until(figures.nth(1), "traces[0].y.some((name) => name.startsWith('add_layer'))")
    until(figures.nth(2), "traces[1].x.length == 38")
    until(figures.nth(3), "axes.xaxis.title.text == 'Evaluation'")
    expect(figures.nth(2)).to_contain_text("within their predicted interval")


def test_the_table_sorts_filters_downloads_and_opens_a_row(page, visit, runs):
    visit(tab="table", experiment="guided")
    top, link = page.locator(".ag-row[row-index='0']"), page.get_by_text("Download CSV")
    assert len(downloaded(link).splitlines()) == 1 + 40
    page.locator(".ag-header-cell[col-id=valid_accuracy] .ag-header-cell-text").click()
    expect(page).to_have_url(re.compile("sort=valid_accuracy%2Casc"))
    page.locator(".ag-header-cell[col-id=valid_accuracy] .ag-header-cell-text").click()
    best = wattnas.open(runs / "guided").best()
    expect(top.locator("[col-id=valid_accuracy]")).to_contain_text(f"{best.valid_accuracy:.0%} (")
    expect(page).to_have_url(re.compile("sort=valid_accuracy%2Cdesc"))
    assert next(csv.DictReader(downloaded(link).splitlines()))["id"] == str(best.id)

    page.locator(".ag-header-cell[col-id=status] .ag-header-cell-filter-button").click()
    page.get_by_placeholder("Filter...").first.fill("failed")
    expect(page).to_have_url(re.compile("filter=.*failed"))
    page.reload()
    expect(page.locator(".ag-cell[col-id=failure]")).to_have_text(["the loss diverged"] * 2)
    expect(page.locator("[col-id=valid_accuracy][aria-sort=descending]")).to_be_visible()

    expect(page.get_by_text("2 of 40 candidates")).to_be_visible()
    rows = list(csv.DictReader(downloaded(link, named="guided-candidates.csv").splitlines()))
    assert [(row["id"], row["failure"]) for row in rows] == [
        (number, "the loss diverged") for number in ("9", "26")
    ]
    top.locator("[col-id=id]").click()
    expect(page.get_by_role("dialog")).to_contain_text("It failed: the loss diverged")

    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    page.get_by_label("Run 0").uncheck()
    expect(page.locator(".ag-row")).to_have_count(0)
    page.get_by_label("Run 0").check()
    expect(page.locator(".ag-cell[col-id=failure]")).to_have_count(2)
    assert re.findall(r"(sort|filter|candidate)=", page.url) == ["sort", "filter"]


def test_a_score_keeps_its_interval_and_its_doubt_in_hover_and_grid(page, visit):
    visit(experiment="seeded")
    front, doubted = page.locator("#tab-front"), r"92% \(\d\d-95\)\?"
    point_at(front, trace=1, index=-1)
    hover = rf"{doubted} mean recall at 400µJ.*id 1.*90% \(85-94\)\? on test data"
    expect(front.locator(".hovertext")).to_have_text(re.compile(hover))

    filters = {
        "valid_accuracy": {"filterType": "number", "type": "greaterThan", "filter": 85},
        "joules_per_image": {"filterType": "number", "type": "lessThan", "filter": 450},
    }
    visit(experiment="seeded", tab="table", filter=json.dumps(filters))
    expect(page.locator(".ag-cell[col-id=joules_per_image]")).to_have_text(["400 µJ"])
    expect(page.get_by_text("1 of 4 candidates")).to_be_visible()
    top = page.locator(".ag-row[row-index='0']")
    expect(top.locator("[col-id=valid_accuracy]")).to_have_text(re.compile(doubted))
    expect(top.locator("[col-id=test_accuracy]")).to_have_text("90% (85-94)?")
    expect(page.locator(".message").first).to_contain_text(DOUBT)
    page.get_by_label("Run 0").uncheck()
    expect(page.get_by_text("0 of 0 candidates")).to_be_visible()
    page.get_by_label("Run 0").check()
    expect(page.get_by_text("1 of 4 candidates")).to_be_visible()


def test_troubled_runs_render_with_a_message(page, visit):
    visit(experiment="troubled")
    messages = ["cannot be read", "no candidates yet", "only failed candidates", "unfinished"]
    expect(page.locator(".message")).to_contain_text(messages)
    until(page.locator("#tab-front"), "traces[1].y == 0.5")
    page.get_by_label("Run 2").uncheck()
    expect(page.get_by_text("No candidate of the chosen runs has a result yet.")).to_be_visible()
    expect(open_tab(page, "Charts")).to_contain_text("Nothing of this is on record")
    expect(open_tab(page, "Table")).to_contain_text("out of memory")


@pytest.mark.parametrize(
    ("experiment", "cost", "step", "layer"),
    [
        ("table", "Energy per image", "Evaluation", "output"),
        ("imported", "Parameters", "Generation", "fc"),
    ],
)
def test_tables_and_imports_show_what_they_have(page, visit, experiment, cost, step, layer):
    visit(experiment=experiment, rows=1, columns=1)
    until(page.locator("#tab-front"), f"axes.xaxis.title.text == '{cost}'")
    expect(page.get_by_role("link", name="ONNX")).to_have_count(0)
    charts = open_tab(page, "Charts")
    until(charts, f"axes.xaxis.title.text == '{step}'")
    expect(click_point(charts, trace=-1, index=1).locator(".annotation").last).to_contain_text(
        layer
    )


def test_names_with_markup_stay_text(page, visit, markup):
    title = f"x{markup}"
    visit(experiment=title, compare="guided", candidate=f"{title}:0:0")
    expect(page.get_by_role("dialog").locator(".xtick", has_text="img")).to_have_text(markup)
    page.keyboard.press("Escape")
    expect(page.locator("#tab-front .legendtext").first).to_have_text(f"{title}: front")
    expect(open_tab(page, "Search").locator(".ytick", has_text=markup)).to_have_count(1)
    expect(open_tab(page, "Table").get_by_role("gridcell", name=title).first).to_be_visible()
    expect(page.locator("img")).to_have_count(0)
    assert page.evaluate("window.ran") is None


def test_it_is_dark_on_request_and_fits_a_phone(page, visit):
    page.set_viewport_size({"width": 390, "height": 800})
    phone = page.context.new_cdp_session(page)
    phone.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    page.emulate_media(color_scheme="dark")
    visit()
    expect(page.locator(".xtitle")).to_have_css("fill", "rgb(222, 226, 230)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.get_by_label("Light or dark").click()
    expect(page.locator(".xtitle")).to_have_css("fill", "rgb(33, 37, 41)")
    expect(page.get_by_label("Run 0")).to_be_hidden()
    page.get_by_label("Choose experiments and runs").click()
    expect(page.get_by_label("Run 0")).to_be_visible()

    page.get_by_label("Choose experiments and runs").click()
    box = page.locator(".nsewdrag").bounding_box()
    start = {"x": box["x"] + 100, "y": box["y"] + box["height"] - 20}
    for step, kind in enumerate(["touchStart", *["touchMove"] * 5, "touchEnd"]):
        fingers = [start | {"y": start["y"] - 30 * step}] * (kind != "touchEnd")
        phone.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.wait_for_function("scrollY > 50")
    until(page.locator("#tab-front"), "axes.xaxis.autorange && axes.yaxis.autorange")
    link = page.get_by_role("link", name="ONNX").first.bounding_box()
    assert link["x"] + link["width"] < 390
    expect(page.locator(".modebar")).to_have_css("opacity", "1")
    expect(page.locator(".modebar-group")).to_have_css("opacity", "1")
    downloaded(page.locator(".modebar-btn:visible"), named="baseline-accuracy-against-energy")

    page.locator("[data-candidate]").first.click()
    network = page.locator("figure", has_text="MACs")
    until(network, "axes.width < 390")
    label = network.locator(".annotation", has_text="filter-shape").first
    assert label.bounding_box()["width"] < network.bounding_box()["width"] - 40


def test_the_report_is_one_file_whose_figures_download_as_svg(page, runs, tmp_path, markup):
    folders = [runs / name for name in ("power", "imported", "table", "troubled", f"x{markup}")]
    wattnas.report(*folders, out=tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".plot").last.locator(".main-svg").first).to_be_attached(timeout=60_000)
    expect(page.locator("h2").last).to_have_text(f"x{markup}")
    expect(page.get_by_text("There are too few runs")).to_be_visible()
    expect(page.get_by_text("Run 3 of troubled cannot be read.")).to_be_visible()
    assert page.evaluate("window.ran") is None

    svg = downloaded(page.locator("figure", has_text="Cut point").get_by_text("SVG"), "power-cut")
    assert svg.startswith("<svg")
    assert "Cut point" in svg
