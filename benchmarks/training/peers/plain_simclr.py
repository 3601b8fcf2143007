"""python plain_simclr.py DATA.npz STEPS CODES.npy: SimCLR as it is usually written, on Latentry's network.

Pillow makes each view by itself, by the calls that torchvision's transforms make, within Latentry's ranges.
"""

import json
import math
import random
import sys
import time

import numpy as np
import torch
from PIL import Image, ImageEnhance
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize
from torch.utils.data import DataLoader, Dataset, RandomSampler

BATCH = 256


class Views(Dataset):
    """Two random augmentations of each image."""

    def __init__(self, images: np.ndarray) -> None:
        self.images = images

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        image = Image.fromarray(self.images[index])
        return augment(image), augment(image)


def augment(image: Image.Image) -> Tensor:
    """A random crop, rotation, brightness and contrast, `(1, 28, 28)`."""
    area, ratio = 28 * 28 * random.uniform(0.4, 1), (4 / 3) ** random.uniform(-1, 1)
    crop_width, crop_height = (min(28, round(math.sqrt(area * aspect))) for aspect in (ratio, 1 / ratio))
    left, top = random.randint(0, 28 - crop_width), random.randint(0, 28 - crop_height)
    image = image.crop((left, top, left + crop_width, top + crop_height)).resize(
        (28, 28), Image.Resampling.BILINEAR
    )
    image = image.rotate(random.uniform(-15, 15), Image.Resampling.BILINEAR)
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast):
        image = change(image).enhance(math.exp(random.uniform(-0.2, 0.2)))
    return standardise(np.array(image))


def standardise(pixels: np.ndarray) -> Tensor:
    """Add a channel axis, and scale bytes by Fashion-MNIST's mean and deviation."""
    return (torch.from_numpy(pixels).unsqueeze(-3) / 255 - 0.29) / 0.35


if __name__ == "__main__":
    images, steps = np.load(sys.argv[1])["images"], int(sys.argv[2])
    random.seed(0)
    torch.manual_seed(0)
    encoder = nn.Sequential()
    for before, after in ((1, 32), (32, 64), (64, 128)):
        encoder.extend([nn.Conv2d(before, after, 3, stride=2, padding=1), nn.ReLU()])
    encoder.extend([nn.Flatten(), nn.Linear(2048, 256)])
    net = nn.Sequential(encoder)
    for width in (256, 64):
        net.extend([nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, width)])
    optimiser, views = torch.optim.AdamW(net.parameters(), 1e-3), Views(images)
    partners = torch.arange(2 * BATCH).roll(BATCH)

    started = time.perf_counter()
    for pair in DataLoader(views, BATCH, sampler=RandomSampler(views, num_samples=steps * BATCH)):
        points = normalize(net(torch.cat(pair)))
        optimiser.zero_grad()
        cross_entropy((points @ points.T / 0.2).fill_diagonal_(-math.inf), partners).backward()
        optimiser.step()
    ended = time.perf_counter()
    with torch.no_grad():
        np.save(sys.argv[3], torch.cat([encoder(chunk) for chunk in standardise(images).split(BATCH)]))
    print(json.dumps({"fit_seconds": ended - started, "extra_seconds": time.perf_counter() - ended}))
