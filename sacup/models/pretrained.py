"""Settings for downloading pretrained weights from the Hugging Face Hub."""

from huggingface_hub import constants

_MAX_TIMEOUT_SECONDS = 86_400


def limit_hub_timeout() -> None:
    """Cap `HF_HUB_ETAG_TIMEOUT`. Mirrors set it very high, and above 24 days the HTTP client overflows."""
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
