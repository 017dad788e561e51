import re
from pathlib import Path

import pytest

import wattnas
from wattnas.engine.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return [
        code for name, code in re.findall(r"```(\w*)\n(.*?)```", text, re.S) if name == language
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_every_setting_is_described():
    text = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    assert [name for name in Settings.model_fields if f"`{name}`" not in text] == []


def test_the_example_grammar_and_plugins_work_together(tmp_path, cli, quick_options):
    grammar = blocks("grammar.md", "")[0].replace("layer:residual", "layer:squeeze-excite")
    (tmp_path / "my.grammar").write_text(grammar)
    (tmp_path / "search.json").write_text(blocks("grammar.md", "js")[0])
    (tmp_path / "mine.py").write_text("\n".join(blocks("extending.md", "python")))
    options = "--grammar my.grammar --config search.json --plugin mine.py --strategy climb"
    cli("search", "digits", "--evaluations=12", *options.split(), *quick_options, cwd=tmp_path)

    run = wattnas.open(tmp_path / "runs" / "digits")
    assert any("squeeze-excite ratio:4" in pick.architecture for pick in run.candidates)
    assert run.record.summary()["mutations"]["redraw_layer"]["valid"] > 0
