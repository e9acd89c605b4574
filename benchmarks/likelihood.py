"""The copula's calls beside torch.distributions and SciPy, and its share of a training step."""

import numpy as np
import pandas as pd
import torch
from measuring import seconds
from reporting import show
from scipy import optimize, special, stats

from binocula.copula import Binary, Copula, Kernel, Normal
from binocula.learners.gradient.objectives import CopulaLoss
from binocula.learners.precision import for_steps
from binocula.networks.network import Architecture, Network
from binocula.outcomes import EYES, Layout, Target

RHO = 0.5


def case(kinds: str, rows: int) -> tuple[Copula, torch.Tensor, torch.Tensor]:
    """A letter an outcome: normal, kernel or binary."""
    margins = [{"n": Normal(), "k": Kernel(torch.randn(500)), "b": Binary()}[k] for k in kinds]
    copula = Copula(margins, RHO + (1 - RHO) * torch.eye(len(kinds)))
    outputs = torch.randn(rows, len(kinds))
    return copula, outputs, copula(outputs).sample()


def share_of_step() -> None:
    layout = Layout(targets=(Target(name="se"), Target(name="al")), views=EYES, view_column="eye")
    network = Network(Architecture(backbone="resnet-small", size=224), layout)
    images, rows = torch.rand(32, 3, 224, 224), {}

    def step() -> None:
        with for_steps(network, images.device):
            outputs = network(images, [16, 16])
        outputs.sum().backward()

    whole = seconds(step, 7)
    for kinds in ("nnnn", "kkkk", "nb", "nbnb", "kbkb", "bbb", "nbbnbb", "kbbkbb"):
        copula, outputs, labels = case(kinds, 16)
        loss, given = CopulaLoss(copula), (outputs.requires_grad_(), labels)
        cost = seconds(lambda loss=loss, given=given: loss(*given).backward(), 51)
        rows[kinds] = {"ms": 1000 * cost, "% of a step": 100 * cost / whole}
    show(f"The loss and its gradient; a step takes {1000 * whole:.0f} ms", pd.DataFrame(rows).T)


def two_binary(rows: int):
    copula, outputs, labels = case("bb", rows)
    signs = (2 * labels - 1).numpy()
    limits = signs * special.ndtri(special.expit(outputs.double().numpy()))

    def plain():
        cdf = stats.multivariate_normal.cdf
        pairs = zip(limits, RHO * signs.prod(1), strict=True)
        return np.log([cdf(limit, cov=[[1, rho], [rho, 1]]) for limit, rho in pairs])

    return lambda: copula(outputs).log_prob(labels), plain


def four_normal(rows: int):
    copula, outputs, labels = case("nnnn", rows)
    normal = torch.distributions.MultivariateNormal
    return (
        lambda: copula(outputs).log_prob(labels),
        lambda: normal(outputs.double(), copula.correlation).log_prob(labels.double()),
    )


def fitting(rows: int):
    _, outputs, labels = case("nb", rows)
    errors, signs = (labels - outputs)[:, 0].double().numpy(), 2 * labels[:, 1].numpy() - 1
    probits = special.ndtri(special.expit(outputs[:, 1].double().numpy()))

    def loss(values):
        scale, rho = np.exp(values[0]), np.tanh(values[1])
        limits = signs * (probits + rho * errors / scale) / np.sqrt(1 - rho**2)
        return -np.mean(stats.norm.logpdf(errors, scale=scale) + stats.norm.logcdf(limits))

    return (
        lambda: Copula.fit(outputs, labels, ["normal", "binary"]).correlation[0, 1],
        lambda: np.tanh(optimize.minimize(loss, [0, 0]).x[1]),
    )


def conditioning(rows: int):
    copula, outputs, labels = case("nnnn", rows)
    measured, matrix = labels.masked_fill(torch.rand(rows, 4) < 0.5, torch.nan), copula.correlation

    def plain():
        found, square = [], matrix.numpy()
        for mean, row in zip(outputs.numpy(), measured.numpy(), strict=True):
            seen = ~np.isnan(row)
            pull = np.linalg.solve(square[np.ix_(seen, seen)], (row - mean)[seen])
            found.append(mean + square[:, seen] @ pull)
        return np.array(found)

    return lambda: copula(outputs).given(measured).mean, plain


def calls() -> None:
    cases = {
        "log_prob, two binary": two_binary,
        "log_prob, four normal": four_normal,
        "fit, normal and binary": fitting,
        "given, four normal": conditioning,
    }
    table = {}
    for name, make in cases.items():
        for rows in (32, 10_000, 52_000):
            ours, plain = make(rows)
            np.testing.assert_allclose(ours(), plain(), atol=0.03)
            own, other = seconds(ours, 7), seconds(plain, 1 if seconds(plain) > 0.3 else 7)
            table[f"{name}, {rows:,} rows"] = [1000 * own, 1000 * other, other / own]
    show("Calls", pd.DataFrame(table, ["ms", "plain ms", "ratio"]).T)


if __name__ == "__main__":
    torch.manual_seed(0)
    share_of_step()
    calls()
