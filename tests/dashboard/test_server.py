import csv
import json
import re
import runpy
import shutil
import socket
import sqlite3
from contextlib import closing
from dataclasses import replace
from urllib.parse import quote

import pytest
from plotly.io.json import to_json_plotly

import wattnas
from wattnas.analysis.library import Library
from wattnas.dashboard.app import create_app
from wattnas.dashboard.individual import individual
from wattnas.dashboard.settings_tab import settings_tab
from wattnas.dashboard.tabs import TABS, main_part
from wattnas.dashboard.view import View
from wattnas.errors import UserError
from wattnas.runs.records import Stage

from ..analysis.synthetic import DOUBT, SPLITS, plain_candidate, write_run


@pytest.fixture(scope="module")
def client(runs):
    return create_app(runs).test_client()


def finalist(client, runs, **query):
    number = wattnas.open(runs / "guided").best().id
    return client.get("/finalist.onnx", query_string={"candidate": f"guided:0:{number}", **query})


def shown(runs, **query):
    """All text of the main part of the page, or of the candidate that the query names."""
    view = View.of(Library(runs), query)
    parts = individual(*view.candidate) if view.candidate else main_part(view)
    return json.dumps(json.loads(to_json_plotly(parts)), ensure_ascii=False)


def test_experiments_and_their_results_are_strict_json(client):
    listed = client.get("/experiment/").json
    assert list(listed) == sorted(listed)
    assert listed["baseline"]["settings"]["strategy"] == "denser"
    assert len(listed["troubled"]["messages"]) == 4
    for title in listed:
        found = json.loads(
            client.get(f"/experiment/{quote(title)}").text, parse_constant=pytest.fail
        )
        assert found["title"] == title

    first = client.get("/experiment/power").json["runs"][0]
    assert (len(first["candidates"]), len(first["generations"])) == (60, 12)
    assert [each["id"] for each in first["generations"]["0"]] == [0, 1, 2, 3, 4]
    assert client.get("/experiment/none").status_code == 404


@pytest.mark.parametrize("tab", ["front", "charts", "search", "table"])
def test_every_view_names_the_metric_and_says_what_to_doubt(runs, tab):
    page = shown(runs, experiment="seeded", tab=tab)
    assert not re.search(r"\b[Aa]ccuracy\b", page)
    assert page.count(DOUBT) == page.count("skipped 2 files of pets") == 1
    assert "No model is clearly better than guessing" in shown(runs, experiment="useless", tab=tab)


def test_the_front_gives_its_models_scores_and_remarks(runs):
    page = shown(runs, experiment="seeded")
    headline = r'"Best validation mean recall".{,150}"92% \(\d\d-95\)\?".{,150}"90% \(85-94\)\? on'
    assert re.search(headline, page)
    assert '"75% (68-81)"' in page
    assert page.count('" at chance"') == 1
    assert "from 300 validation and 200 test images" in page
    assert "Still improving when their training ended: 2, 1." in page
    assert "no model beats guessing" in shown(runs, experiment="useless")


def test_a_candidate_is_shown_with_its_own_doubt(runs):
    heir, other, useless = (shown(runs, candidate=f"seeded:0:{at}") for at in (1, 2, 3))
    assert [DOUBT in each for each in (heir, other)] == [True, False]
    assert '"90% (85-94)?"' in heir
    assert "Test mean recall" in other
    assert ["It is at chance" in each for each in (other, useless)] == [False, True]


def test_csv_gives_intervals_as_numbers_and_the_doubt_in_words(client):
    rows = list(csv.DictReader(client.get("/candidates.csv?experiment=seeded").text.splitlines()))
    assert [row["doubt"] for row in rows] == [DOUBT, DOUBT, "", ""]
    assert [row["at_chance"] for row in rows] == ["False", "False", "False", "True"]
    assert (rows[0]["metric"], rows[0]["test_low"]) == ("mean-recall", "")
    ends = [float(rows[2][key]) for key in ("valid_high", "test_low", "test_high")]
    assert ends == pytest.approx([0.8413, 0.6857, 0.8049], abs=1e-4)


def test_a_formula_stays_text_in_csv(client, markup):
    text = client.get("/candidates.csv", query_string={"experiment": f"x{markup}"}).text
    _, failed = csv.DictReader(text.splitlines())
    assert (failed["failure"], failed["mutations"]) == ("'=1+1", markup)


def test_csv_follows_the_chosen_runs_and_generations(client):
    query = {"experiment": "power", "runs.power": "2", "generations.power": "1,2"}
    rows = csv.DictReader(client.get("/candidates.csv", query_string=query).text.splitlines())
    assert [(row["run"], int(row["id"])) for row in rows] == [("2", at) for at in range(5, 15)]


def test_csv_spells_ids_and_counts_as_whole_numbers(client):
    first, *_, last = csv.DictReader(client.get("/candidates.csv").text.splitlines())
    assert (first["parent"], first["generation"]) == ("", "0")
    assert all(last[name].isdigit() for name in ("parent", "macs", "parameters", "layers"))


def test_csv_keeps_to_the_rows_that_are_posted(client):
    url, posted = "/candidates.csv?experiment=power", ["power:2:7", "x", "power:0:1", "power:2:7"]
    rows = csv.DictReader(client.post(url, json=posted).text.splitlines())
    assert [(row["run"], row["id"]) for row in rows] == [("2", "7"), ("0", "1")]
    assert len(client.post(url, json=[]).text.splitlines()) == 1
    assert client.post(url, json=3).status_code == 400


@pytest.mark.parametrize("tab", TABS)
def test_any_query_gives_a_page(runs, tab):
    library = Library(runs)
    nonsense = {"rows": "99", "left.1.1": "?", "filter": "[", "compare": "gone", "sort": ","}
    for title, choice in (("troubled", "0"), ("troubled", "3,x"), ("power", ""), ("guided", "99")):
        chosen = {f"{key}.{title}": choice for key in ("runs", "generations", "evaluations")}
        view = View.of(library, {"tab": tab, "experiment": title, **nonsense, **chosen})
        assert main_part(view)[1].id == f"tab-{tab}"


@pytest.mark.parametrize(("value", "generation"), [("NaN", None), ("Infinity", 0)])
def test_pages_render_with_values_that_are_not_finite(tmp_path, value, generation):
    sound = plain_candidate(0, 0.5, generation=generation)
    stage = Stage(0.625, 9, 0.625, (1.0, 0.625), generation=generation, fitness=0.625)
    odd = replace(plain_candidate(2, 0.625, 0.625, parent=0), stages=(stage,))
    candidates = sound, plain_candidate(1, None), odd
    write_run(tmp_path / "run", *candidates, finished=False, facts={"splits": SPLITS})
    with closing(sqlite3.connect(tmp_path / "run" / "run.sqlite")) as database, database:
        database.execute("UPDATE candidates SET record = replace(record, '0.625', ?)", [value])

    library = Library(tmp_path)
    views = {tab: View.of(library, {"tab": tab, "candidate": "run:0:2"}) for tab in TABS}
    pages = {tab: main_part(view) for tab, view in views.items()}
    pages["candidate"] = individual(*views["front"].candidate)
    sent = {name: to_json_plotly(page) for name, page in pages.items()}
    assert all(json.loads(text, parse_constant=pytest.fail) for text in sent.values())
    assert '"50% (' in sent["front"]
    findings = wattnas.report(tmp_path, out=tmp_path / "report.html")
    assert findings["comparisons"][0]["values"] == {"run": [0.5]}


def settings(runs, **query):
    """The texts of the table of settings, and the names that it marks as different."""
    table = settings_tab(View.of(Library(runs), query))[0].children[0]
    rows = [[cell.children for cell in row.children] for row in table.children[1].children]
    marked = {name[0].strip() for name, *_ in rows if len(name) > 1}
    return {name[0].strip(): texts for name, *texts in rows}, marked


def test_settings_are_those_that_applied_to_the_chosen_runs(runs):
    imported, table = (settings(runs, experiment=each)[0] for each in ("imported", "table"))
    assert imported == {"data": ["not on record"], "strategy": ["denser"], "metric": ["accuracy"]}
    assert list(table) == ["data", "evaluations", "seed", "strategy", "cost"]

    texts, marked = settings(runs, experiment="power", **{"runs.power": "2"})
    assert (texts["seed"], marked) == (["12"], set())
    texts, marked = settings(runs, experiment="baseline", compare="power", **{"runs.power": "2"})
    assert texts["seed"] == ["0 (run 0); 1 (run 1); 2 (run 2)", "12"]
    assert marked == {"seed", "strategy", "fitness"}


def test_runs_of_unknown_data_are_compared_with_a_message(runs):
    warning = "The data of imported is not on record"
    assert warning in shown(runs, experiment="imported", compare="power", tab="settings")
    assert warning not in shown(runs, experiment="imported", tab="settings")


@pytest.mark.parametrize(
    ("query", "message", "has_tab"),
    [
        ("experiment=gone", "There is no experiment named gone", False),
        ("experiment=guided&compare=gone", "There is no experiment named gone", True),
        ("experiment=guided&runs.guided=7", "guided has no run 7", True),
        ("experiment=guided&candidate=guided:0:99", "There is no candidate guided:0:99", True),
    ],
)
def test_a_link_to_what_is_missing_gets_a_message(client, query, message, has_tab):
    answer = client.post(f"/update?tab=settings&{query}", json={}).text
    assert (message in answer, "tab-settings" in answer) == (True, has_tab)


def test_a_page_that_is_up_to_date_gets_no_changes(client):
    state = client.post("/update?tab=table", json={}).json["shown"]
    assert state["experiment"] == "baseline"
    assert client.post("/update?tab=table", json=state).json["changes"] == {}
    assert client.post("/update", json=[]).status_code == 400


def test_csv_is_named_after_its_experiment_and_is_never_anothers(client):
    answer = client.get("/candidates.csv?experiment=guided&compare=table")
    assert answer.headers["Content-Disposition"].endswith("=guided-table-candidates.csv")
    assert client.get("/candidates.csv?experiment=gone").status_code == 404


def test_an_empty_folder_waits_for_a_run(tmp_path):
    assert "no run in this folder yet" in shown(tmp_path)
    client = create_app(tmp_path).test_client()
    assert client.get("/experiment/").json == {}
    assert client.get("/candidates.csv").text.startswith("experiment,run,id")


def test_no_request_reaches_a_file_outside_the_folder(runs, tmp_path):
    root, outside = tmp_path / "root", shutil.copytree(runs / "guided", tmp_path / "outside")
    shutil.copytree(outside, root / "guided", ignore=shutil.ignore_patterns("finalists"))
    (root / "guided" / "finalists").symlink_to(outside / "finalists")
    (root / "linked-folder").symlink_to(outside)
    (root / "linked-file").mkdir()
    (root / "linked-file" / "run.sqlite").symlink_to(outside / "run.sqlite")
    client = create_app(root).test_client()

    assert list(client.get("/experiment/").json) == ["guided"]
    assert finalist(client, runs).status_code == 404
    assert client.get("/experiment/..%2Foutside").status_code == 404
    assert client.get("/finalist.onnx?candidate=../outside:0:0").status_code == 404


def test_a_finalist_that_was_cut_short_does_not_download(runs, tmp_path):
    shutil.copytree(runs / "guided", tmp_path / "guided")
    client = create_app(tmp_path).test_client()
    assert finalist(client, runs).status_code == 200
    for path in tmp_path.glob("guided/finalists/*.onnx"):
        path.write_bytes(path.read_bytes()[:-1])
    assert finalist(client, runs).status_code == 404


def test_only_a_finalists_own_parts_download(client, runs):
    assert finalist(client, runs).data.startswith(b"full model")
    assert finalist(client, runs, part="early").status_code == 404
    assert finalist(client, runs, part="../../run.sqlite").status_code == 404
    assert finalist(client, runs, candidate="guided:0:9").status_code == 404


def test_looking_changes_no_run(runs, tmp_path):
    def state():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    shutil.copytree(runs / "guided", tmp_path / "guided")
    before, client = state(), create_app(tmp_path).test_client()
    assert client.get("/experiment/guided").status_code == finalist(client, runs).status_code == 200
    assert state() == before


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:8050", 200), ("[::1]:80", 200), ("localhost.example", 400), ("example.test", 400)],
)
def test_only_local_host_names_are_answered(client, host, status):
    assert client.get("/experiment/", headers={"Host": host}).status_code == status


def test_the_wsgi_entry_point_serves_under_a_prefix_and_a_public_name(runs, monkeypatch):
    monkeypatch.setenv("WATTNAS_DIR", str(runs))
    monkeypatch.setenv("WATTNAS_PREFIX", "/nas")
    monkeypatch.setenv("WATTNAS_HOSTS", "Lab.test")
    client = runpy.run_module("wattnas.dashboard.wsgi")["application"].test_client()
    assert "/nas/assets/view.js" in client.get("/nas/", headers={"Host": "lab.test"}).text
    assert "power" in client.get("/nas/experiment/").json
    assert client.get("/nas/", headers={"Host": "other.test"}).status_code == 400


def test_the_command_listens_on_this_machine_only(server):
    assert server.startswith("http://127.0.0.1:")


def test_a_mistake_gets_advice(runs):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UserError, match="Choose another --port"):
            wattnas.view(runs, port=port)
    with pytest.raises(UserError, match="is not a folder"):
        wattnas.view(runs / "missing", port=0)
    with pytest.raises(UserError, match="Import them first"):
        wattnas.view(runs.parent / "raw", port=0)
