"""`wattnas predictor`."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from wattnas.api.plugins import load_plugins
from wattnas.cli import display
from wattnas.cli.options import AsJson, Plugins
from wattnas.errors import UserError

app = typer.Typer(
    no_args_is_help=True, help="Predict accuracy, time or energy from a table of architectures."
)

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
    train_size: Annotated[
        int | None,
        typer.Option(min=5, help="How many random rows to use. By default up to 20,000."),
    ] = None,
    seed: Seed = 0,
    plugins: Plugins = None,
) -> None:
    """Fit a predictor to one column of a table."""
    from wattnas.api import predictor

    _check_output(source, out)
    load_plugins(plugins or ())
    fitted = predictor.fit(
        source, target, model=model, features=features or (), train_size=train_size, seed=seed
    )
    fitted.save(out)
    rows = len(fitted.predictor.examples.targets)
    typer.echo(f"Fitted {model} to {target} of {rows:,} rows, and saved it as {out}")


@app.command()
def rank(
    file: Annotated[Path, typer.Argument(help="A predictor from `wattnas predictor fit`.")],
    source: Source,
    out: Annotated[Path, typer.Option(help="The CSV (or .parquet) file to write.")],
    best: Annotated[
        Literal["highest", "lowest"] | None,
        typer.Option(help="By default lowest if the target is named like a cost, else highest."),
    ] = None,
    top: Annotated[int | None, typer.Option(min=1, help="Write only this many.")] = None,
    unmeasured: Annotated[
        bool, typer.Option("--unmeasured", help="Leave out architectures whose target is known.")
    ] = False,
    all_columns: Annotated[
        bool, typer.Option("--all-columns", help="Add the table's other columns.")
    ] = False,
    interval: Annotated[
        bool, typer.Option("--interval", help="Add low and high: the ends of a 90% interval.")
    ] = False,
    plugins: Plugins = None,
) -> None:
    """Predict every architecture of a table, and write them best first."""
    from wattnas.api import predictor
    from wattnas.predictors import SavedPredictor
    from wattnas.spaces.table import write_table

    _check_output(source, out)
    _check_output(file, out, "predictor")
    load_plugins(plugins or ())
    fitted = SavedPredictor.load(file)
    best = best or predictor.best_end(fitted)
    ranked = predictor.rank(
        fitted,
        source,
        best=best,
        top=top,
        unmeasured=unmeasured,
        interval=interval,
        all_columns=all_columns,
    )
    write_table(ranked, out)
    target = fitted.target or "prediction"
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
    test_size: Annotated[int, typer.Option(min=2, help="The most rows to test on.")] = 100_000,
    splits: Annotated[int, typer.Option(min=1)] = 5,
    seed: Seed = 0,
    plot: Plot = None,
    as_json: AsJson = False,
    plugins: Plugins = None,
) -> None:
    """Score predictors on the same random splits: mean and standard deviation."""
    from wattnas.api import predictor
    from wattnas.predictors.catalogue import QUICK, THESIS

    _check_output(source, plot)
    load_plugins(plugins or ())
    names, truth = [*(THESIS if thesis else ()), *(models or ())] or QUICK, score_against or target
    with _progress("Comparing", len(names) * splits) as advance:
        result = predictor.compare(
            source,
            target,
            models=names,
            score_against=truth,
            features=features or (),
            train_size=train_size,
            test_size=test_size,
            splits=splits,
            seed=seed,
            on_result=advance,
        )

    train_size = result.train_size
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
        from wattnas.figures.predictors import density_figure, write_figure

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
    train_size: Annotated[
        int | None, typer.Option(min=5, help="How many random rows to use. By default up to 1,000.")
    ] = None,
    seed: Seed = 0,
    out: Annotated[Path | None, typer.Option(help="Fit the best settings and save here.")] = None,
    as_json: AsJson = False,
    plugins: Plugins = None,
) -> None:
    """Search a predictor's settings by k-fold cross-validation."""
    from wattnas.api import predictor
    from wattnas.api.tables import open_table
    from wattnas.predictors.catalogue import spell

    _check_output(source, out)
    load_plugins(plugins or ())
    table = open_table(source)
    shared: dict[str, Any] = {"features": features or (), "train_size": train_size, "seed": seed}
    with _progress("Tuning", trials + 1) as advance:
        attempts = predictor.tune(
            table,
            target,
            model=model,
            sampler=sampler,
            trials=trials,
            folds=folds,
            on_attempt=advance,
            **shared,
        )

    found = [{"model": spell(a.predictor), "kendall_tau": a.kendall_tau} for a in attempts]
    if as_json:
        display.print_json({"best": found[0], "trials": found})
    else:
        lines = [[spell(each.predictor), f"{each.kendall_tau:.4f}"] for each in attempts]
        typer.echo(display.table(["--model", f"kendall_tau over {folds} folds"], lines))
    if out:
        best = attempts[0].predictor
        predictor.fit(table, target, model=best, **shared).save(out)


@app.command()
def features(
    source: Source, target: Target = "valid_accuracy", plot: Plot = None, as_json: AsJson = False
) -> None:
    """Correlate depth, edges, operation counts and the table's columns with the target."""
    from wattnas.api import predictor

    _check_output(source, plot)
    matrix = predictor.features(source, target)
    target = matrix.columns[0]
    strongest = matrix[target].drop(target).dropna()
    if as_json:
        whole = json.loads(matrix.to_json())
        display.print_json({"target": target, "pearson": strongest.to_dict(), "matrix": whole})
    else:
        lines = [[name, f"{r:+.3f}"] for name, r in strongest.items()]
        typer.echo(display.table(["feature", f"Pearson with {target}"], lines))
    if plot:
        from wattnas.figures.predictors import correlation_figure, write_figure

        write_figure(correlation_figure(matrix), plot)


def _check_output(source: str | Path, out: Path | None, what: str = "table") -> None:
    """Refuse a harmful or impossible `out` before the work, not after it."""
    if out and out.is_dir():
        raise UserError(f"{out} is a folder. Give the name of a file to write.")
    if out and out.expanduser().resolve() == Path(source).expanduser().resolve():
        raise UserError(f"Writing to {out} would replace the {what}. Choose another file.")


@contextmanager
def _progress(label: str, steps: int) -> Iterator[Callable[[object], None]]:
    hidden = not sys.stderr.isatty()
    with typer.progressbar(length=steps, label=label, file=sys.stderr, hidden=hidden) as bar:
        yield lambda _: bar.update(1)


def _spread(mean: float, deviation: float) -> str:
    return f"{mean:#.3g}" if math.isnan(deviation) else f"{mean:#.3g} ({deviation:.2g})"
