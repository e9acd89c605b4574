"""What a practised PyTorch user would write: each image decoded once and in threads, channels-last,
and bfloat16 where the processor has it.

python benchmarks/competent.py tune TRAIN.csv TEST.csv OUT.csv TARGET,TARGET SIZE EPOCHS [random]
python benchmarks/competent.py predict FOLDER OUT.csv
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image
from threadpoolctl import threadpool_limits
from torch.nn import functional

NETWORK, BATCH = "convnext_atto.d2_in1k", 32  # the network of the quick recipe
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MEAN, SD = (torch.tensor(v)[:, None, None] for v in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))


def decoded(path: Path, side: int) -> Image.Image:
    image = Image.open(path)
    image.draft("RGB", (side * 3 // 2,) * 2)
    return image.convert("RGB")


def squared(size: int, path: Path) -> np.ndarray:
    return np.asarray(decoded(path, size).resize((size, size), Image.Resampling.BILINEAR))


def as_input(pixels: torch.Tensor) -> torch.Tensor:
    return pixels.to(DEVICE).permute(0, 3, 1, 2) / 255


def normalised(images: torch.Tensor) -> torch.Tensor:
    images = (images - MEAN.to(DEVICE)) / SD.to(DEVICE)
    return images.contiguous(memory_format=torch.channels_last)


def augmented(images: torch.Tensor) -> torch.Tensor:
    """Turns, shifts, flips and exposure. No zoom: magnification is a sign of axial length."""

    def uniform(*shape: int) -> torch.Tensor:
        return 2 * torch.rand(len(images), *shape, device=DEVICE) - 1

    angle, flip = 0.15 * uniform(), uniform().sign()
    rows = [angle.cos(), -angle.sin(), 0.04 * uniform(), flip * angle.sin(), flip * angle.cos()]
    affine = torch.stack([*rows, 0.04 * uniform()], dim=1).view(-1, 2, 3)
    grid = functional.affine_grid(affine, list(images.shape), align_corners=False)
    moved = functional.grid_sample(images, grid, align_corners=False)
    return moved * (1 + 0.2 * uniform(1, 1, 1) + 0.05 * uniform(3, 1, 1))


def pixels_of(sheet: Path, size: int) -> tuple[pd.DataFrame, torch.Tensor]:
    """Left eyes are mirrored."""
    table = pd.read_csv(sheet)
    with ThreadPoolExecutor() as pool:
        paths = [sheet.parent / image for image in table["image"]]
        pixels = np.stack(list(pool.map(partial(squared, size), paths)))
    left = (table["eye"] == "OS").to_numpy()
    pixels[left] = pixels[left, :, ::-1]
    return table, torch.from_numpy(pixels)


def tune(
    train: str, test: str, out: str, targets: str, size: str, epochs: str, start: str = ""
) -> None:
    torch.manual_seed(0)
    (table, pixels), names = pixels_of(Path(train), int(size)), targets.split(",")
    labels = torch.tensor(table[names].to_numpy(), dtype=torch.float32, device=DEVICE)
    binary = torch.tensor(table[names].nunique().to_numpy() == 2, device=DEVICE)
    centre = labels.nanmean(0) * ~binary
    spread = (labels - centre).square().nanmean(0).sqrt().masked_fill(binary, 1)
    known, labels = labels.isfinite(), ((labels - centre) / spread).nan_to_num()
    network = timm.create_model(NETWORK, pretrained=start != "random", num_classes=len(names))
    network.to(DEVICE, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    steps = int(epochs) * -(-len(pixels) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-4, steps, pct_start=0.15)
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    halved = DEVICE == "cuda" or (wide and torch.cpu._is_avx512_bf16_supported())
    for _ in range(int(epochs)):
        for rows in torch.randperm(len(pixels)).split(BATCH):
            images = normalised(augmented(as_input(pixels[rows])))
            with torch.autocast(DEVICE, torch.bfloat16, enabled=halved):
                outputs = network(images).float()
            entropy = functional.binary_cross_entropy_with_logits(
                outputs, labels[rows], reduction="none"
            )
            losses = torch.where(binary, entropy, (outputs - labels[rows]).square())
            optimiser.zero_grad()
            (losses * known[rows]).mean().backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimiser.step()
            schedule.step()
    with torch.inference_mode():
        batches = pixels_of(Path(test), int(size))[1].split(8)
        outputs = torch.cat([network.eval()(normalised(as_input(batch))) for batch in batches])
    values = torch.where(binary, outputs.sigmoid(), outputs * spread + centre)
    pd.DataFrame(values.cpu(), columns=names).to_csv(out, index=False)


def views(path: Path, size: int = 224) -> list[np.ndarray]:
    """The quick recipe's: the frame, and two close views of the disc."""
    from binocula.data.images.close_views import SHARES
    from binocula.data.images.disc import find_disc

    image = decoded(path, 2 * size)
    x, y = np.multiply(find_disc(image) or (0.5, 0.5), image.size)
    reaches = [share * image.width / 2 for share in SHARES.values()]
    close = [image.crop((x - r, y - r, x + r, y + r)).resize((size // 2,) * 2) for r in reaches]
    whole = image.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=3)
    return list(map(np.asarray, [whole, *close]))


@torch.inference_mode()
def predict(folder: str, out: str) -> None:
    """The weights are random, which costs the same as trained ones."""
    network = timm.create_model(NETWORK, num_classes=2).eval()
    network.to(DEVICE, memory_format=torch.channels_last)
    paths, found, step = sorted(Path(folder).glob("*.jpg")), [], 8 if DEVICE == "cpu" else 128
    ready = iter if DEVICE == "cuda" else list
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(torch.get_num_threads()) as pool:
        # Decoding overlaps with a GPU. On a CPU it would fight with the network's threads.
        chunks = [paths] if DEVICE == "cuda" else batched(paths, 64)
        for batch in (b for chunk in chunks for b in batched(ready(pool.map(views, chunk)), step)):
            stacks = (torch.from_numpy(np.stack(view)) for view in zip(*batch, strict=True))
            found.append(sum(network(normalised(as_input(stack))) for stack in stacks).cpu())
    pd.DataFrame(torch.cat(found), paths, ["se", "al"]).to_csv(out)


if __name__ == "__main__":
    {"tune": tune, "predict": predict}[sys.argv[1]](*sys.argv[2:])
