"""What a user does to the page, and how a test waits for its charts."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect

PLOT = ".js-plotly-plot"


def cell(page, place):
    return page.locator(f"[data-place='{place}']")


def until(plot, condition):
    """Wait for a condition on what the plot has drawn: its `traces`, `curves` and `axes`."""
    script = f"""plot => {{
        const [traces, axes] = [plot._fullData ?? [], plot._fullLayout];
        const curves = traces.filter((trace) => trace.showlegend);
        return traces.length && ({condition});
    }}"""
    plot.page.wait_for_function(script, arg=plot.locator(PLOT).first.element_handle())


def point_at(plot, trace, index):
    """Move the mouse onto a point, and return its run and id."""
    until(plot, "true")
    x, y, who = plot.locator(PLOT).first.evaluate(
        """(plot, [trace, index]) => {
            const [{ x, y, customdata }, axes] = [plot.data.at(trace), plot._fullLayout];
            const { left, top } = plot.querySelector(".nsewdrag").getBoundingClientRect();
            const place = [axes.xaxis.d2p(x.at(index)), axes.yaxis.d2p(y.at(index))];
            return [left + place[0], top + place[1], customdata.at(index)];
        }""",
        [trace, index],
    )
    plot.page.mouse.move(x, y, steps=2)
    expect(plot.locator(".hovertext").first).to_be_visible()
    return who


def click_point(plot, trace, index):
    run, number = point_at(plot, trace, index)
    plot.page.mouse.down()
    plot.page.mouse.up()
    drawer = plot.page.get_by_role("dialog")
    expect(drawer).to_contain_text(f"run {run}, id {number}")
    return drawer


def choose(scope, label, option):
    scope.get_by_role("combobox", name=label).click()
    getattr(scope, "page", scope).get_by_role("option", name=option, exact=True).click()


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    panel = page.locator(f"#tab-{name.lower()}")
    expect(panel).to_be_visible()
    return panel


def downloaded(link, named=""):
    """Return the text of the file, whose name has to start with `named`."""
    with link.page.expect_download() as download:
        link.click()
    assert download.value.suggested_filename.startswith(named)
    return download.value.path().read_text("utf-8")
