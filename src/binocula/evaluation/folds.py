"""Running the folds that a study lacks, spread over ranks and local processes."""

from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import cycle

import torch
from joblib import Parallel, delayed

from binocula.errors import BinoculaError
from binocula.evaluation.mistakes import with_mistakes
from binocula.evaluation.results import Result, evaluate_fitted
from binocula.evaluation.saved_folds import SavedFolds
from binocula.evaluation.splits import Split
from binocula.learners.fitting import assemble
from binocula.learners.methods import Method
from binocula.learners.training import Training
from binocula.progress import say, silenced, track
from binocula.ranks import alone, from_leader, gather, share


def run_folds(
    splits: Sequence[Split],
    training: Training,
    methods: Sequence[Method],
    saved: SavedFolds,
    pictured: str,
    jobs: int,
) -> list[Result]:
    """Every split's results, in order. The method `pictured` also gets its worst errors."""
    earlier = from_leader(
        lambda: [saved.read(split.repeat, split.fold, split.share) for split in splits]
    )
    pending = [split for split, results in zip(splits, earlier, strict=True) if not results]
    if len(pending) < len(splits):
        say(f"Resuming: {len(splits) - len(pending)} of {len(splits)} folds are finished.")
    if pending and any(method.loss for method in methods):
        for learner in training.recipe.learners:  # now, so that worker processes need not
            for architecture in learner.frozen():
                training.features.of(architecture)
                training.features.changes(architecture, training.data.everyone[:0], 1)
    own, fresh = share(pending), []
    run = delayed(partial(_run, training, methods, pictured, jobs > 1))
    pool = Parallel(jobs, return_as="generator_unordered", max_nbytes=None)  # no image in a file
    try:
        with alone():
            work = pool(map(run, own, cycle(_devices(training.images.device, jobs))))
            # Workers write nothing, so one that outlives a kill cannot touch a later study.
            for results in track(work, "Folds", len(own)):
                saved.write(results)
                fresh.append(results)
    except BrokenProcessPool:
        raise BinoculaError(
            "A worker process died, perhaps for lack of memory. The finished folds are kept: run "
            "the same command again, with fewer --jobs."
        ) from None
    found = [result for results in [*earlier, *gather(fresh)] for result in results or []]
    return sorted(found, key=lambda result: (result.share, result.repeat, result.fold))


def _devices(device: torch.device, jobs: int) -> list[torch.device]:
    """Local workers take the GPUs in turn, unless the user or torchrun chose one."""
    if jobs == 1 or device.type != "cuda" or device.index is not None:
        return [device]
    return [torch.device("cuda", index) for index in range(torch.cuda.device_count())]


def _run(
    training: Training,
    methods: Sequence[Method],
    pictured: str,
    quiet: bool,
    split: Split,
    device: torch.device,
) -> list[Result]:
    training.move_to(device)
    first, results = training.task(split.learn, split.test, split.seed, methods[0]), []
    with silenced() if quiet else nullcontext():
        for method in methods:
            task = replace(first, method=method)
            fitted = assemble(training, task, training.run(task))
            result = evaluate_fitted(method.name, fitted, training.data, split.test)
            if method.name == pictured and split.repeat == 1:
                result = with_mistakes(result, fitted.model(), training.data.cohort)
            place = {"repeat": split.repeat, "fold": split.fold, "share": split.share}
            results.append(result.model_copy(update=place))
    return results
