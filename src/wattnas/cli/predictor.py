"""`wattnas predictor`."""

import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wattnas.api.plugins import load_plugins
from wattnas.cli import display
from wattnas.cli.options import AsJson, Plugins
from wattnas.errors import UserError

if TYPE_CHECKING:
    from wattnas.predictors.batch import Array
    from wattnas.spaces.table import Table

app = typer.Typer(
    no_args_is_help=True, help="Predict accuracy, time or energy from a table of architectures."
)

_MIN_ROWS = 5
_THESIS_TRAIN_SIZE, _THESIS_TEST_SIZE = 172, 100_000
_QUICK_MODELS = ("gp", "linear", "forest", "xgboost")
_MODEL_HELP = "gp, linear, forest, xgboost, mlp or gcn, with any settings: forest:trees=200."

Source = Annotated[
    str, typer.Argument(metavar="TABLE", help="A Parquet or CSV file, a run, or nasbench101.")
]
Target = Annotated[str, typer.Option(help="The column to learn.")]
Model = Annotated[str, typer.Option(help=_MODEL_HELP)]
Features = Annotated[
    list[str] | None,
    typer.Option("--feature", metavar="COLUMN", help="Learn from this column too. Repeatable."),
]
TrainSize = Annotated[
    int | None, typer.Option(min=_MIN_ROWS, help="Learn from only this many random rows.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**31)]
Plot = Annotated[
    Path | None, typer.Option("--plot", "--out", help="Write a figure to this HTML file.")
]


@app.command()
def fit(
    source: Source,
    out: Annotated[Path, typer.Option(help="The file to save the predictor in.")],
    target: Target = "valid_accuracy",
    model: Model = "gp",
    features: Features = None,
    train_size: TrainSize = None,
    seed: Seed = 0,
    plugins: Plugins = None,
) -> None:
    """Fit a predictor to one column of a table."""
    from wattnas.api.tables import open_table
    from wattnas.predictors import SavedPredictor, make_predictor

    _spare(source, out)
    load_plugins(plugins or ())
    predictor = make_predictor(model, seed=seed)
    table = open_table(source).having(target, at_least=_MIN_ROWS).sample(train_size, seed)
    rows = _examples(table, target, features)
    with _about(source):
        predictor.fit(*rows)
    SavedPredictor(predictor, target, tuple(features or ())).save(out)
    typer.echo(f"Fitted {model} to {target} of {len(table):,} rows, and saved it as {out}")


@app.command()
def rank(
    file: Annotated[Path, typer.Argument(help="A predictor from `wattnas predictor fit`.")],
    source: Source,
    out: Annotated[Path, typer.Option(help="The CSV (or .parquet) file to write.")],
    best: Annotated[
        Literal["highest", "lowest"] | None,
        typer.Option(help="By default lowest if the target is named like a cost, else highest."),
    ] = None,
    interval: Annotated[
        bool, typer.Option("--interval", help="Add low and high: the ends of a 90% interval.")
    ] = False,
    plugins: Plugins = None,
) -> None:
    """Predict every architecture of a table, and write them best first."""
    import pandas as pd

    from wattnas.api.tables import open_table
    from wattnas.predictors import GaussianProcess, SavedPredictor
    from wattnas.spaces.table import is_accuracy, is_cost, write_table

    _spare(source, out)
    _spare(file, out, "predictor")
    load_plugins(plugins or ())
    saved, table = SavedPredictor.load(file), open_table(source)
    architectures, extras = table.architectures, _extras(table, saved.features)
    predictor, target = saved.predictor, saved.target or "the target"
    if not interval:
        columns = {"prediction": predictor.predict(architectures, extras)}
    elif isinstance(predictor, GaussianProcess):
        forecast = predictor.forecast(architectures, extras)
        low, high = forecast.interval()
        columns = {"prediction": forecast.median, "low": low, "high": high}
    else:
        raise UserError(f"{file} is a {predictor.name}, which has no --interval. Fit --model gp.")

    best = best or ("lowest" if is_cost(target) else "highest")
    ranked = pd.DataFrame({"architecture": architectures, **columns})
    ranked = ranked.sort_values("prediction", ascending=best == "lowest", kind="stable")
    if is_accuracy(target):
        ranked[[*columns]] = ranked[[*columns]].clip(0, 1)
    write_table(ranked, out)
    typer.echo(f"Wrote {len(ranked):,} architectures to {out}, {best} {target} first")


@app.command()
def compare(
    source: Source,
    target: Target = "valid_accuracy",
    score_against: Annotated[
        str | None, typer.Option(help="The column to score against, if not the target.")
    ] = None,
    models: Annotated[
        list[str] | None, typer.Option("--model", help=f"Repeat for each. {_MODEL_HELP}")
    ] = None,
    features: Features = None,
    thesis: Annotated[
        bool, typer.Option("--thesis", help="Add the nine predictors of Smida's thesis.")
    ] = False,
    train_size: Annotated[
        int | None, typer.Option(min=2, help="By default 172, or 80% of a smaller table.")
    ] = None,
    test_size: Annotated[int, typer.Option(min=2, help="At most.")] = _THESIS_TEST_SIZE,
    splits: Annotated[int, typer.Option(min=1)] = 5,
    seed: Seed = 0,
    plot: Plot = None,
    as_json: AsJson = False,
    plugins: Plugins = None,
) -> None:
    """Score predictors on the same random splits: mean and standard deviation."""
    from wattnas import predictors
    from wattnas.api.tables import open_table
    from wattnas.predictors.catalogue import THESIS

    _spare(source, plot)
    load_plugins(plugins or ())
    names = [*(THESIS if thesis else ()), *(models or ())] or _QUICK_MODELS
    contenders = {name: predictors.make_predictor(name, seed=seed) for name in names}
    table, truth = open_table(source), score_against or target
    labelled = len(table.having(target, at_least=_MIN_ROWS))
    train_size = train_size or min(_THESIS_TRAIN_SIZE, labelled - max(labelled // 5, 2))
    rows = table.architectures, table.column(target), table.column(truth)
    extras = _extras(table, features, target, truth)
    with _progress("Comparing", len(contenders) * splits) as advance, _about(source):
        result = predictors.compare(
            contenders,
            *rows,
            extras=extras,
            train_size=train_size,
            test_size=test_size,
            splits=splits,
            seed=seed,
            on_result=advance,
        )

    if as_json:
        setup = {"target": target, "score_against": truth, "train_size": train_size, "seed": seed}
        display.print_json(setup | {"models": result.as_records()})
    else:
        summary = result.summary()
        measures = summary.columns.unique(0)
        typer.echo(f"Trained on {target} of {train_size:,} rows, scored against {truth} of")
        typer.echo(f"{len(result.true):,} others. Mean (standard deviation) of {splits} splits.\n")
        lines = [[name, *(_spread(*row[m]) for m in measures)] for name, row in summary.iterrows()]
        typer.echo(display.table(["model", *measures], lines))
    if plot:
        from wattnas.analysis.predictor_figures import density_figure, write_figure

        write_figure(density_figure(result.true, result.predicted, truth), plot)


@app.command()
def tune(
    source: Source,
    target: Target = "valid_accuracy",
    model: Model = "gp",
    features: Features = None,
    sampler: Annotated[
        Literal["tpe", "random"], typer.Option(help="Optuna's default, or random search.")
    ] = "tpe",
    trials: Annotated[int, typer.Option(min=1)] = 20,
    folds: Annotated[int, typer.Option(min=2)] = 5,
    train_size: TrainSize = None,
    seed: Seed = 0,
    out: Annotated[Path | None, typer.Option(help="Fit the best settings and save here.")] = None,
    as_json: AsJson = False,
    plugins: Plugins = None,
) -> None:
    """Search a predictor's settings by k-fold cross-validation."""
    from wattnas import predictors
    from wattnas.api.tables import open_table
    from wattnas.predictors.catalogue import spell

    _spare(source, out)
    load_plugins(plugins or ())
    predictor = predictors.make_predictor(model, seed=seed)
    table = open_table(source).having(target).sample(train_size, seed)
    rows = _examples(table, target, features)
    with _progress("Tuning", trials + 1) as advance, _about(source):
        attempts = predictors.tune(
            predictor, *rows, trials=trials, folds=folds, sampler=sampler, on_attempt=advance
        )

    found = [{"model": spell(a.predictor), "kendall_tau": a.kendall_tau} for a in attempts]
    if as_json:
        display.print_json({"best": found[0], "trials": found})
    else:
        lines = [[spell(each.predictor), f"{each.kendall_tau:.4f}"] for each in attempts]
        typer.echo(display.table(["--model", f"kendall_tau over {folds} folds"], lines))
    if out:
        best = attempts[0].predictor.fit(*rows)
        predictors.SavedPredictor(best, target, tuple(features or ())).save(out)


@app.command()
def features(
    source: Source, target: Target = "valid_accuracy", plot: Plot = None, as_json: AsJson = False
) -> None:
    """Correlate depth, edges, operation counts and the table's columns with the target."""
    from wattnas.api.tables import open_table
    from wattnas.predictors.correlation import correlations

    _spare(source, plot)
    table = open_table(source).having(target, at_least=_MIN_ROWS)
    matrix, target = correlations(table.graphs, table.numeric()), str(table.column(target).name)
    if target not in matrix:
        raise UserError(f"{source} has the same {target} in every row. Choose another --target.")
    strongest = matrix[target].drop(target).dropna().sort_values(key=abs, ascending=False)
    if as_json:
        whole = json.loads(matrix.to_json())
        display.print_json({"target": target, "pearson": strongest.to_dict(), "matrix": whole})
    else:
        lines = [[name, f"{r:+.3f}"] for name, r in strongest.items()]
        typer.echo(display.table(["feature", f"Pearson with {target}"], lines))
    if plot:
        from wattnas.analysis.predictor_figures import correlation_figure, write_figure

        write_figure(correlation_figure(matrix), plot)


def _examples(
    table: "Table", target: str, features: Sequence[str] | None
) -> "tuple[list[str], Array, Array | None]":
    """The arguments of `Predictor.fit`."""
    values = table.column(target)
    rows = table.architectures, values.to_numpy(), _extras(table, features, target)
    if values.nunique() == 1:
        warning = f"{table.path} has the same {target} in every row, so all predictions will tie."
        typer.echo(warning, err=True)
    return rows


def _extras(table: "Table", features: Sequence[str] | None, *targets: str) -> "Array | None":
    """The `features` columns, [row, feature]."""
    import numpy as np

    columns = [table.column(name) for name in features or ()]
    for column in columns:
        if any(column.name == table.column(target).name for target in targets):
            raise UserError(f"{column.name} is to be predicted, so it cannot be a --feature.")
        if (gaps := column.isna()).any():
            raise UserError(
                f"{table.path}:{gaps.idxmax()}: the feature {column.name} has no value. "
                "Fill it in, or remove the row."
            )
    return np.column_stack(columns) if columns else None


def _spare(source: str | Path, out: Path | None, what: str = "table") -> None:
    """Refuse a harmful or impossible `out` before the work, not after it."""
    if out and out.is_dir():
        raise UserError(f"{out} is a folder. Give the name of a file to write.")
    if out and out.resolve() == Path(source).expanduser().resolve():
        raise UserError(f"Writing to {out} would replace the {what}. Choose another file.")


@contextmanager
def _about(source: str) -> Iterator[None]:
    """Predictors are handed their rows, so their errors cannot name the file."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{source}: {error}") from None


@contextmanager
def _progress(label: str, steps: int) -> Iterator[Callable[[object], None]]:
    hidden = not sys.stderr.isatty()
    with typer.progressbar(length=steps, label=label, file=sys.stderr, hidden=hidden) as bar:
        yield lambda _: bar.update(1)


def _spread(mean: float, deviation: float) -> str:
    return f"{mean:#.3g}" if math.isnan(deviation) else f"{mean:#.3g} ({deviation:.2g})"
