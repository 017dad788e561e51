"""The report's answer, in one sentence for each metric."""

from collections.abc import Iterator, Mapping, Sequence

from wattnas.analysis.metrics import Metric
from wattnas.analysis.statistics import Result
from wattnas.analysis.wording import counted
from wattnas.reports.comparison import HYPERVOLUME
from wattnas.runs.remarks import DOUBT_MARK


def summary(
    comparisons: Sequence[Result], metrics: Mapping[str, Metric], baseline: str
) -> list[str]:
    """Return a sentence for each comparison, which sets its groups against the baseline."""
    sentences = [_sentence(each, metrics[each["metric"]], baseline) for each in comparisons]
    if comparisons and all(each["metric"] != HYPERVOLUME.key for each in comparisons):
        sentences.append("Hypervolume: no front has both test scores and costs to take it on.")
    return sentences


def _sentence(comparison: Result, metric: Metric, baseline: str) -> str:
    basis = f", {comparison['basis']}" * bool(comparison["basis"])
    return f"{comparison['name']}{basis}: {'. '.join(_clauses(comparison, metric, baseline))}."


def _clauses(comparison: Result, metric: Metric, baseline: str) -> Iterator[str]:
    groups = {each["group"]: each for each in comparison["groups"]}
    unit = comparison["samples"].removesuffix("s")

    def median(name: str) -> str:
        return metric.text(groups[name]["median"]) + DOUBT_MARK * (name in comparison["doubted"])

    if baseline not in groups or len(groups) == 1:
        for name, group in groups.items():
            yield f"{name} has a median of {median(name)} over {counted(group['n'], unit)}"
        return
    for pair in comparison["pairs"]:
        if baseline in (names := {pair["first"], pair["second"]}):
            (name,) = names - {baseline}
            gap = _gap(metric, groups[name]["median"], groups[baseline]["median"])
            fewer, more = sorted(groups[each]["n"] for each in names)
            size = f"{fewer:,} and " * (fewer < more) + counted(more, unit)
            if pair["significant"] and unit != "run":
                size += ", which overstate it"
            yield (
                f"{name} has {gap} {baseline} ({median(name)} against {median(baseline)}); "
                f"{'significant' if pair['significant'] else 'not significant'} with {size}"
            )


def _gap(metric: Metric, value: float, reference: float) -> str:
    """Return words such as `90% less than`. Scores differ by points, and all else by a ratio."""
    if value == reference:
        return "the same as"
    direction = "more than" if value > reference else "less than"
    if metric.is_score:
        return f"{_hundredths(value - reference)} points {direction}"
    if not reference:
        return direction
    ratio = value / reference
    if ratio >= 2:
        return f"{ratio:,.1f} times as much as"
    if 0 < ratio < 0.01:  # In two digits, that would be 100% less.
        return f"1/{1 / ratio:,.0f} as much as"
    return f"{_hundredths(ratio - 1)}% {direction}"


def _hundredths(share: float) -> str:
    """Return the size of `share` in percent, to two digits."""
    return f"{float(f'{100 * abs(share):.2g}'):g}"
