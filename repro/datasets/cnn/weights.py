"""A network's weights, from Hugging Face or from the user's own file. No pickled code runs."""

import pickle
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file

from repro.core.errors import DataError
from repro.datasets.cnn import NETWORKS

Weights = dict[str, torch.Tensor]


def download_weights(network: str) -> Path:
    """The file in Hugging Face's cache, downloaded if it is not there yet."""
    try:
        return Path(hf_hub_download(NETWORKS[network], "model.safetensors"))
    except Exception as error:  # the hub's releases differ in their HTTP client, and its errors
        others = " or ".join(name for name in NETWORKS if name != network)
        raise DataError(
            f"cannot get {NETWORKS[network]} from Hugging Face ({type(error).__name__}): "
            f"pass a copy with --weights, or try --network {others}"
        ) from None


def read_weights(path: Path) -> Weights:
    try:
        if path.suffix == ".safetensors":
            found = load_file(path)
        else:
            found = torch.load(path, map_location="cpu", weights_only=True)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, LookupError):
        found = None
    if not isinstance(found, dict) or not all(map(torch.is_tensor, found.values())):
        raise DataError(f"{path} is damaged, or not a safetensors file or PyTorch state dict")
    return {key.removeprefix("resnet."): value for key, value in found.items()}
