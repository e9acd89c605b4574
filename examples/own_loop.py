"""The copula likelihood in a plain PyTorch loop: one continuous and one binary outcome."""

import torch
from torch import nn

from binocula.copula import Binary, Copula, Normal

torch.manual_seed(0)
inputs = torch.randn(3000, 8)
truth = Copula([Normal(0.5), Binary()], correlation=[[1, 0.7], [0.7, 1]])
labels = truth(inputs[:, :2]).sample()
labels[::5, 0] = torch.nan  # missing labels need no special care

network = nn.Linear(8, 2)
optimiser = torch.optim.Adam(network.parameters(), lr=0.05)


def train(copula: Copula) -> None:
    for _ in range(100):
        loss = -copula(network(inputs[:2000])).log_prob(labels[:2000]).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


train(Copula([Normal(), Binary()]))  # the warm-up: independent losses
copula = Copula.fit(network(inputs[2000:]), labels[2000:], margins=["normal", "binary"])
train(copula)

joint = copula(network(inputs[:1]))
risk = joint.given(torch.tensor([[3.0, torch.nan]])).mean[0, 1]
print(f"correlation {copula.correlation[0, 1]:.1f}")
print(f"risk {joint.mean[0, 1]:.2f}; once the first outcome is measured as 3, {risk:.2f}")
