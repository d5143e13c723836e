"""A reference implementation in smp and PyTorch alone. Run as a script, so that sacup is not imported.

python stock.py DEVICE CLASSES HEIGHT WIDTH     prints pixels per second
"""

import sys
import time

import segmentation_models_pytorch as smp
import torch

_DURATION_SECONDS = 12


def pad_images(images: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.pad(images, (0, -images.shape[-1] % 32, 0, -images.shape[-2] % 32))


def train_model(model: torch.nn.Module, device: str, height: str, width: str) -> None:
    # Small batches are faster on a CPU.
    images = pad_images(torch.rand(4 if device == "cpu" else 16, 1, int(height), int(width), device=device))
    labels = (images[:, 0] > 0.9).long()
    optimizer = torch.optim.Adam(model.parameters())
    timestamps: list[float] = []
    while len(timestamps) < 3 or timestamps[-1] - timestamps[0] < _DURATION_SECONDS:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        loss.item()
        timestamps.append(time.perf_counter())
    print(images.numel() * (len(timestamps) - 1) / (timestamps[-1] - timestamps[0]))


if __name__ == "__main__":
    device, class_count, *arguments = sys.argv[1:]
    model = smp.Unet("resnet18", encoder_weights=None, in_channels=1, classes=int(class_count)).to(device)
    train_model(model, device, *arguments)
