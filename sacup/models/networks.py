"""Constructing segmentation networks: those of smp, the FCN and users' own modules."""

import difflib
import pkgutil
from collections.abc import Mapping
from typing import Any

import segmentation_models_pytorch as smp
import timm
from torch import nn

from sacup.errors import ConfigError
from sacup.models.fcn import Fcn
from sacup.models.pretrained import limit_hub_timeout
from sacup.models.unet import build_unet


def build_custom_network(class_path: str, class_count: int, options: Mapping[str, Any]) -> nn.Module:
    """Construct the `nn.Module` subclass at `class_path`.

    The path can come from a model file, so only such a class is called.
    """
    try:
        # Importing a package's `__main__` would run its program.
        network_class = None if "__" in class_path else pkgutil.resolve_name(class_path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(
            f"model.network={class_path} cannot be imported: {error}. Install its module, or add the "
            "module's directory to PYTHONPATH."
        ) from error
    if not (isinstance(network_class, type) and issubclass(network_class, nn.Module)):
        raise ConfigError(f"model.network={class_path} is not a subclass of torch.nn.Module.")
    try:
        return network_class(class_count, **options)
    except TypeError as error:
        raise ConfigError(
            f"model.network={class_path} cannot be called with the class count and model.options: {error}"
        ) from error


def build_standard_network(
    name: str, encoder: str, pretrained: bool, class_count: int, options: Mapping[str, Any]
) -> nn.Module:
    """Construct the FCN or the smp architecture `name` on `encoder`."""
    if name not in (names := ["fcn", *smp.MODEL_ARCHITECTURES_MAPPING]):
        raise ConfigError(
            f"Unknown model.name={name}. Choose from: {', '.join(names)}; or set model.network."
        )
    smp_encoder = _resolve_encoder(encoder)
    weights: Any = (smp_encoder.startswith("tu-") or "imagenet") if pretrained else None
    limit_hub_timeout()
    try:
        if name == "fcn":
            return Fcn(encoder, pretrained, class_count, **options)
        if name == "unet" and "decoder_channels" in options:
            return build_unet(smp_encoder, weights, class_count, **options)
        return smp.create_model(name, smp_encoder, weights, 1, class_count, **options)
    except (
        TypeError,
        ValueError,
        AssertionError,
        LookupError,
        AttributeError,
        OSError,
        RuntimeError,
    ) as error:
        if pretrained:
            # Raises the more specific error if the architecture, and not the download, is the cause.
            build_standard_network(name, encoder, False, class_count, options)
            raise ConfigError(
                f"The ImageNet weights of {encoder} cannot be loaded: {summarize_error(error)} "
                "Connect to the internet once, or use model.pretrained=false."
            ) from error
        raise ConfigError(
            f"model={name} cannot be built with model.encoder={encoder} and model.options={dict(options)}: "
            f"{summarize_error(error)}"
        ) from error


def summarize_error(error: BaseException) -> str:
    """Return the first line of the error's message, or its type."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def _resolve_encoder(encoder: str) -> str:
    # timm's encoders take priority, because their weights are maintained.
    timm_name = encoder.removeprefix("tu-").replace("-", "_")
    if timm.is_model(timm_name):
        return f"tu-{timm_name}"
    if encoder in smp.encoders.get_encoder_names():
        return encoder
    suggestions = difflib.get_close_matches(timm_name, timm.list_models(), n=5) or ["resnet18"]
    raise ConfigError(f"Unknown model.encoder={encoder}. Did you mean {', '.join(suggestions)}?")
