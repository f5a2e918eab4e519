"""VGG16 with few channels and random weights, built from torch.nn as torchvision builds it."""

import pytest


def thin_vgg():
    torch = pytest.importorskip("torch")
    nn = torch.nn
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers, channels = [], 3
        for width, depth in [(2, 2), (4, 2), (8, 3), (8, 3), (8, 3)]:
            for _ in range(depth):
                layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU()]
                nn.init.kaiming_normal_(layers[-2].weight)  # or the input fades away
                channels = width
            layers.append(nn.MaxPool2d(2))
        dense = [nn.Linear(8 * 7 * 7, 24), nn.ReLU(), nn.Dropout(), nn.Linear(24, 24), nn.ReLU()]
        dense += [nn.Dropout(), nn.Linear(24, 10)]
    parts = {"features": nn.Sequential(*layers), "classifier": nn.Sequential(*dense)}
    return nn.ModuleDict(parts).eval()


def save_as_timm(model, folder):
    """timm's layout: the dense layers are convolutions, under other names."""
    save_file = pytest.importorskip("safetensors.torch").save_file
    weights = dict(model.state_dict())
    for old, new, shape in [
        ("classifier.0", "pre_logits.fc1", (24, 8, 7, 7)),
        ("classifier.3", "pre_logits.fc2", (24, 24, 1, 1)),
        ("classifier.6", "head.fc", (10, 24)),
    ]:
        weights[f"{new}.weight"] = weights.pop(f"{old}.weight").reshape(shape)
        weights[f"{new}.bias"] = weights.pop(f"{old}.bias")
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    return folder
