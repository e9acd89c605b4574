"""Running the folds that a study lacks, spread over ranks and local processes."""

from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import cycle

import torch
from joblib import Parallel, delayed

from binocula.errors import BinoculaError
from binocula.progress import say, silenced, track
from binocula.ranks import alone, from_leader, gather, share
from binocula.study.gallery import with_mistakes
from binocula.study.ledger import Ledger
from binocula.study.results import Result, evaluate_fitted
from binocula.training.exams import Exams, Indices
from binocula.training.fitting import Fitted, assemble
from binocula.training.learners import Learners
from binocula.training.methods import Method


@dataclass(frozen=True)
class Split:
    repeat: int
    fold: int
    learn: Indices
    test: Indices
    seed: int


def run_folds(
    splits: Sequence[Split],
    exams: Exams,
    methods: Sequence[Method],
    ledger: Ledger,
    pictured: str,
    jobs: int,
) -> list[Result]:
    """Every split's results, in order. The method `pictured` also gets its worst errors."""
    earlier = from_leader(lambda: [ledger.read(split.repeat, split.fold) for split in splits])
    pending = [split for split, results in zip(splits, earlier, strict=True) if not results]
    if len(pending) < len(splits):
        say(f"Resuming: {len(splits) - len(pending)} of {len(splits)} folds are finished.")
    if pending and any(method.loss for method in methods):
        exams.share_features()
    own, fresh = share(pending), []
    run = delayed(partial(_run, exams, methods, pictured, jobs > 1))
    pool = Parallel(jobs, return_as="generator_unordered", mmap_mode="c")
    try:
        with alone():
            work = pool(map(run, own, cycle(_devices(exams, jobs))))
            # Workers write nothing, so one that outlives a kill cannot touch a later study.
            for results in track(work, "Folds", len(own)):
                ledger.write(results)
                fresh.append(results)
    except BrokenProcessPool:
        raise BinoculaError(
            "A worker process died, perhaps for lack of memory. The finished folds are kept: run "
            "the same command again, with fewer --jobs."
        ) from None
    found = [result for results in [*earlier, *gather(fresh)] for result in results or []]
    return sorted(found, key=lambda result: (result.repeat, result.fold))


def _devices(exams: Exams, jobs: int) -> list[torch.device]:
    """Local workers take the GPUs in turn, unless the user or torchrun chose one."""
    if jobs == 1 or exams.device.type != "cuda" or exams.device.index is not None:
        return [exams.device]
    return [torch.device("cuda", index) for index in range(torch.cuda.device_count())]


def _run(
    exams: Exams,
    methods: Sequence[Method],
    pictured: str,
    quiet: bool,
    split: Split,
    device: torch.device,
) -> list[Result]:
    exams.move_to(device)
    learners, results = Learners(exams, split.learn, split.test, split.seed), []
    done: dict[object, tuple[Fitted, Result]] = {}
    with silenced() if quiet else nullcontext():
        for method in methods:
            # Without gradient steps the loss plays no part, so such methods share one fit.
            key = method.separate if method.loss and not exams.recipe.tuning else method.name
            if key not in done:
                fitted = assemble(exams, learners.train(method), split.learn, method)
                done[key] = fitted, evaluate_fitted(method.name, fitted, exams, split.test)
            fitted, result = done[key]
            if method.name == pictured and split.repeat == 1:
                result = with_mistakes(result, fitted.model(), exams.cohort)
            place = {"method": method.name, "repeat": split.repeat, "fold": split.fold}
            results.append(result.model_copy(update=place))
    return results
