"""The parts of the page that never change."""

import dash_mantine_components as dmc
from dash import html
from dash.development.base_component import Component

from wattnas.dashboard.tabs import TABS
from wattnas.dashboard.widgets import bound
from wattnas.figures.chart import FONT, TOUCH_SCRIPT

# Dash would fetch Plotly only once the first figure has come. It is by far the largest script.
INDEX = """<!DOCTYPE html>
<html lang="en">
  <head>
    {%metas%}
    <title>{%title%}</title>
    <link rel="icon" href="data:,">
    {%css%}
    <script>TOUCH_SCRIPT</script>
    <script defer src="_dash-component-suites/plotly/package_data/plotly.min.js"></script>
  </head>
  <body>{%app_entry%}<footer>{%config%}{%scripts%}{%renderer%}</footer></body>
</html>""".replace("TOUCH_SCRIPT", TOUCH_SCRIPT)

_OFFLINE = "The server does not answer. This page keeps trying, and will then catch up."
_THEME = {
    "primaryColor": "teal",
    "primaryShade": 8,
    "fontFamily": FONT,
    "defaultRadius": "md",
}


def frame() -> Component:
    header = [
        dmc.Burger(id="menu", size="sm", **{"aria-label": "Choose experiments and runs"}),
        html.H1("wattnas"),
        html.Nav(id="tabs"),
        dmc.ColorSchemeToggle(
            lightIcon="◐", darkIcon="◑", variant="default", **{"aria-label": "Light or dark"}
        ),
    ]
    drawer = dmc.Drawer(
        html.Div(id="individual"),
        id="drawer",
        position="right",
        size=720,
        overlayProps={"backgroundOpacity": 0.25},
        closeButtonProps={"aria-label": "Close"},
    )
    provider: Component = dmc.MantineProvider(
        [
            html.Header(header),
            html.Aside(id="sidebar"),
            html.Main(id="main"),
            drawer,
            html.P(_OFFLINE, id="offline", role="alert"),
        ],
        theme=_THEME,
        defaultColorScheme="auto",
    )
    return provider


def tab_bar(tab: str) -> Component:
    tabs = dmc.TabsList([dmc.TabsTab(name.capitalize(), value=name) for name in TABS])
    bar: Component = dmc.Tabs(tabs, **bound("tab", tab, "front"))
    return bar
