"""The forward passes of VGG16 and ResNet-50, on weights in their published key layouts."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from repro.core.errors import DataError
from repro.datasets.cnn.weights import Weights, read_weights

# Positions in torchvision's and timm's `features`, for each stage between poolings.
_VGG_STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
_VGG_DENSE = {"pre_logits.fc1": "classifier.0", "pre_logits.fc2": "classifier.3"}  # timm's first
_RESNET_DEPTHS = (3, 4, 6, 3)


def vgg16(weights: Weights, x: torch.Tensor) -> torch.Tensor:
    """The second fully connected layer, after its ReLU."""
    for stage in _VGG_STAGES:
        for position in stage:
            kernel, bias = (weights[f"features.{position}.{part}"] for part in ("weight", "bias"))
            x = functional.conv2d(x, kernel, bias, padding=1).relu_()
        x = functional.max_pool2d(x, 2)
    x = x.flatten(1)
    for timm_name, torchvision_name in _VGG_DENSE.items():
        name = timm_name if f"{timm_name}.bias" in weights else torchvision_name
        matrix = weights[f"{name}.weight"].flatten(1)  # timm keeps it as a convolution
        x = functional.linear(x, matrix, weights[f"{name}.bias"]).relu_()
    return x


def resnet50(weights: Weights, x: torch.Tensor) -> torch.Tensor:
    """The last stage's mean over positions. As in v1.5, the 3 × 3 convolution has the stride."""
    if f"encoder.stages.2.layers.{_RESNET_DEPTHS[2]}.layer.0.convolution.weight" in weights:
        raise ValueError("they are those of a deeper ResNet")

    def convolve(name: str, x: torch.Tensor, stride: int = 1) -> torch.Tensor:
        kernel = weights[f"{name}.convolution.weight"]
        parts = ("running_mean", "running_var", "weight", "bias")
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return functional.batch_norm(x, *(weights[f"{name}.normalization.{p}"] for p in parts))

    x = functional.max_pool2d(convolve("embedder.embedder", x, 2).relu_(), 3, 2, padding=1)
    for stage, depth in enumerate(_RESNET_DEPTHS):
        for position in range(depth):
            block = f"encoder.stages.{stage}.layers.{position}"
            stride = 2 if stage > 0 and position == 0 else 1
            shortcut = convolve(f"{block}.shortcut", x, stride) if position == 0 else x
            x = convolve(f"{block}.layer.0", x).relu_()
            x = convolve(f"{block}.layer.1", x, stride).relu_()
            x = (convolve(f"{block}.layer.2", x) + shortcut).relu_()
    return x.mean(dim=(2, 3))


def load_network(network: str, path: Path, device: str) -> Callable[[np.ndarray], np.ndarray]:
    """A function from normalised pixels (n × 224 × 224 × 3) to features."""
    forward = {"vgg16": vgg16, "resnet50": resnet50}[network]
    weights = read_weights(path)
    try:
        weights = {key: value.to(device, torch.float32) for key, value in weights.items()}
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each of them
        raise DataError(f"PyTorch cannot use the device {device!r}: {error}") from None

    @torch.inference_mode()
    def features(pixels: np.ndarray) -> np.ndarray:
        x = torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2)
        return forward(weights, x).cpu().numpy()

    try:
        features(np.zeros((1, 224, 224, 3), np.float32))
    except (KeyError, ValueError, RuntimeError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise DataError(f"{path} does not hold {network}'s weights: {reason}") from None
    return features
