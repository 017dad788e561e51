import re
import shlex

import pytest

import wattnas
from wattnas.settings.model import Settings


def test_links_lead_somewhere(page, manual):
    path = manual.PAGES[page]
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        target = path.parent / name if name else path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_commands_and_settings_in_running_text_exist(page, manual):
    text = manual.PAGES[page].read_text("utf-8")
    for mention in re.findall(r"`wattnas ([^`]+)`", text):
        command, words = manual.subcommand(shlex.split(mention))
        known = {"--help", *(name for each in command.params for name in each.opts)}
        assert set(re.findall(r"--[\w-]+", " ".join(words))) <= known, mention
    assert set(re.findall(r"--set ([a-z_]+)", text)) <= Settings.model_fields.keys()


def test_every_setting_is_described(manual):
    text = manual.PAGES["settings.md"].read_text("utf-8")
    assert [name for name in Settings.model_fields if f"`{name}`" not in text] == []


@pytest.mark.parametrize(
    ("line", "failure"),
    [
        ("frobnicate runs/", AssertionError),
        ("wattnas show nowhere", AssertionError),
        ("wattnas search photos --scheduler tcp://HEAD:8786 --set tls=on", wattnas.UserError),
        ("python benchmarks/thesis.py nothing runs/thesis", AssertionError),
    ],
)
def test_a_wrong_or_unknown_example_is_noticed(reader_of, manual, monkeypatch, line, failure):
    monkeypatch.setattr(manual, "blocks", lambda _: [("sh", line)])
    with pytest.raises(failure):
        reader_of("README.md").read()


def test_the_example_grammar_and_plugins_work_together(tmp_path, cli, quick_options, manual):
    grammar = next(manual.blocks("grammar.md"))[1].replace("layer:residual", "layer:squeeze-excite")
    (tmp_path / "my.grammar").write_text(grammar)
    (tmp_path / "search.json").write_text(dict(manual.blocks("grammar.md"))["js"])
    (tmp_path / "mine.py").write_text(manual.plugin_of("extending.md"))
    options = "--grammar my.grammar --config search.json --plugin mine.py --strategy climb"
    cli("search", "digits", "--evaluations=12", *options.split(), *quick_options, cwd=tmp_path)

    run = wattnas.open(tmp_path / "runs" / "digits")
    assert any("squeeze-excite ratio:4" in pick.architecture for pick in run.candidates)
    assert run.record.summary()["mutations"]["redraw_layer"]["valid"] > 0
