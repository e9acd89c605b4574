"""The first script that a user would write, with Pillow, a DataLoader and a textbook PyTorch loop.

python benchmarks/plain.py predict FOLDER OUT.csv
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
import torchvision
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms


class Photographs(Dataset):
    def __init__(self, paths: list[Path], labels: np.ndarray | None = None, size: int = 224):
        self.paths = paths
        self.labels = np.zeros(len(paths)) if labels is None else labels
        self.transform = transforms.Compose(
            [
                transforms.Resize((size, size)),
                transforms.ToTensor(),
                transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
            ]
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int):
        image = Image.open(self.paths[index]).convert("RGB")
        return self.transform(image), self.labels[index].astype(np.float32)


def labelled(sheet: Path, size: int = 224) -> Photographs:
    table = pd.read_csv(sheet)
    paths = [sheet.parent / image for image in table["image"]]
    return Photographs(paths, table[["se", "al"]].to_numpy(), size)


def resnet_small() -> nn.Module:
    stages = list(torchvision.models.resnet18().children())[:6]
    return nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 2))


def train_epoch(network: nn.Module, data: Photographs, device: str = "cpu") -> None:
    optimiser = torch.optim.Adam(network.to(device).train().parameters(), 1e-3)
    for images, labels in DataLoader(data, batch_size=32, shuffle=True):
        loss = nn.functional.mse_loss(network(images.to(device)), labels.to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()


@torch.no_grad()
def outputs(network: nn.Module, data: Photographs) -> np.ndarray:
    loader = DataLoader(data, batch_size=32)
    return torch.cat([network.eval()(images) for images, _ in loader]).numpy()


def predict(folder: str, out: str) -> None:
    """It sees the whole frame alone. Random weights cost the same as trained ones."""
    paths = sorted(Path(folder).glob("*.jpg"))
    found = outputs(timm.create_model("convnext_atto", num_classes=2), Photographs(paths))
    pd.DataFrame(found, paths, ["se", "al"]).to_csv(out)


if __name__ == "__main__":
    predict(*sys.argv[2:])
