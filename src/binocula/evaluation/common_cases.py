"""Methods are compared on the same exams, although their models may refuse different images."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from binocula.evaluation.results import Result

_ELSEWHERE = "a model that it is compared with refused an image of this exam"


def on_common_exams(results: Sequence[Result]) -> list[Result]:
    """Each result, less the exams that any method of its repeat did not answer in full."""
    answered: dict[int, dict[str, set[tuple[int, ...]]]] = defaultdict(lambda: defaultdict(set))
    for result in results:
        answered[result.repeat][result.method].update(exams_of(result))
    common = {repeat: set.intersection(*sets.values()) for repeat, sets in answered.items()}
    return [_only(result, common[result.repeat]) for result in results]


def exams_of(result: Result) -> list[tuple[int, ...]]:
    """The rows of each exam."""
    starts = np.flatnonzero(result.first)
    return [tuple(rows.tolist()) for rows in np.split(np.array(result.rows), starts)[1:]]


def _only(result: Result, wanted: set[tuple[int, ...]]) -> Result:
    kept_exams = np.array([exam in wanted for exam in exams_of(result)], bool)
    kept = kept_exams[np.cumsum(result.first, dtype=int) - 1]

    def of_kept(values: Sequence[object]) -> list[object]:
        return [value for value, keep in zip(values, kept, strict=False) if keep]

    dropped = {row for row, keep in zip(result.rows, kept, strict=True) if not keep}
    dropped |= {row for row, first in result.repeats.items() if first in dropped}
    changes = {
        "rows": of_kept(result.rows),
        "first": of_kept(result.first),
        "statuses": of_kept(result.statuses),
        "columns": {name: of_kept(values) for name, values in result.columns.items()},
        "log_likelihood": np.array(result.log_likelihood, object)[kept_exams].tolist(),
        "repeats": {row: first for row, first in result.repeats.items() if row not in dropped},
        "repeat_statuses": {r: s for r, s in result.repeat_statuses.items() if r not in dropped},
        "refusals": result.refusals | dict.fromkeys(sorted(dropped), _ELSEWHERE),
    }
    return result.model_copy(update=changes)
