"""Results as text for people."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import typer

from wattnas.analysis.wording import counted, duration, energy, quantity
from wattnas.energy.reading import ESTIMATE, EnergyReading

if TYPE_CHECKING:
    from wattnas.runs.records import Candidate
    from wattnas.runs.run import RunRecord

_CLASSES_SHOWN = 12


def conditions(reading: EnergyReading) -> str:
    how = "estimated from time" if reading.source == ESTIMATE else f"read from {reading.source}"
    setting = f"batch {reading.batch_size}, threads {reading.threads}"
    return f"Energy is {how}: {reading.device}, {reading.runtime}, {setting}."


def table(header: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    rows = [[str(cell) for cell in row] for row in (header, *lines)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2, allow_nan=False))


def explained_table(
    run: "RunRecord", candidates: list["Candidate"], *, with_chance: bool = True
) -> str:
    """The table, what its scores are, and what to know before trusting them.

    Without `with_chance`, the remark that all are at chance is left out: a warning has made it.
    """
    from wattnas.runs.remarks import legend, remarks, why_at_chance

    told = None if with_chance else why_at_chance(run, candidates)
    notes = [each for each in remarks(run, candidates) if each != told]
    return "\n".join([candidates_table(run, candidates), "", legend(run), *notes])


def candidates_table(run: "RunRecord", candidates: Sequence["Candidate"]) -> str:
    """Return a line for each candidate, and under it one for each of its other parts."""
    from wattnas.runs.remarks import texts_of

    designs = [each.design for each in candidates]
    extras = [key for key in ("input_size", "backbone") if any(getattr(d, key) for d in designs)]

    def lines(candidate: "Candidate") -> Iterator[list[object]]:
        row = candidate.summary()
        for name, prefix in ((row["id"], ""), (" early", "early_"), (" cascade", "cascade_")):
            if f"{prefix}valid_accuracy" in row:
                joules = row.get(f"{prefix}joules_per_image")
                valid, test = (row.get(f"{prefix}{split}_accuracy") for split in ("valid", "test"))
                yield [
                    name,
                    *texts_of(run, candidate, valid, test),
                    energy(joules, row["energy_source"]),
                    quantity(row.get(f"{prefix}seconds_per_image"), "s"),
                    quantity(row[f"{prefix}macs"]),
                    quantity(row[f"{prefix}parameters"]),
                    *[row.get(key, "-") for key in extras],
                ]

    header = ["id", "validation", "test", "energy/image", "time/image", "MACs", "parameters"]
    header += [key.removesuffix("_size") for key in extras]
    return table(header, (line for each in candidates for line in lines(each)))


def describe(run: "RunRecord", *, with_chance: bool = True) -> str:
    """The front, with what the run tried and spent."""
    failed = sum(bool(candidate.failure) for candidate in run.candidates)
    spent = run.spent
    lines = [
        f"{run.folder}: {counted(len(run.candidates), 'candidate')}"
        + f" ({failed:,} failed)" * bool(failed)
        + f" in {duration(spent.seconds)}"
        + (f", for {energy(spent.joules, spent.source)}." if spent.joules else ".")
    ]
    if skipped := run.header.data.skipped_files:
        lines.append(f"{counted(skipped, 'file')} could not be read; `wattnas data` names them.")
    if run.finished and run.finalists and not run.front:
        shown = explained_table(run, run.finalists, with_chance=with_chance)
        return "\n".join([*lines, "The front is empty. The finalists:", "", shown])
    if not run.front:
        return "\n".join([*lines, "No model is within the limits yet."])
    state = "Front" if run.finished else "Provisional front (the run is unfinished)"
    lines += [f"{state}, cheapest first:", "", explained_table(run, run.front)]
    if fittest := run.fittest:
        row = fittest.summary()
        lines.append(
            f"The fittest is {fittest.id}, of generation {row.get('generation', 0)}, "
            f"with {row['fitness']:.4f}."
        )
        if fittest not in run.front:
            lines += ["", candidates_table(run, [fittest]), ""]
    best = run.front[-1]
    if isinstance(reading := best.latest_energy, EnergyReading):
        lines.append(conditions(reading))
    if run.finished and (verdict := run.ledger.verdict):
        lines.append(f"Its best has rank {verdict.best_rank:,} among {verdict.rows:,} rows.")
        if verdict.training_seconds and verdict.speed_up:
            caveat = " (estimated: rows with no time count as the mean)" * verdict.estimated
            lines.append(
                f"The queries stand for {duration(verdict.training_seconds)} of training: "
                f"{verdict.speed_up:,.0f} times less than all rows{caveat}."
            )
    if not run.header.data.resize:
        lines += [f"{each.id}: {each.design.architecture}" for each in run.front]
    if best.final and best.final.confusion:
        recalls = sorted(best.final.recalls().items(), key=lambda entry: entry[1])
        names = run.header.data.classes
        shown = ", ".join(
            f"{names[at]} {share:.{run.estimator.decimals}%}"
            for at, share in recalls[:_CLASSES_SHOWN]
        )
        more = ", ..." * (len(recalls) > _CLASSES_SHOWN)
        lines.append(f"Test recall of {best.id}, lowest first: {shown}{more}")
    return "\n".join(lines)
