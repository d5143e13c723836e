"""The versions and the commit of the running software, which each result records."""

import json
import platform
import shutil
import subprocess
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

_PACKAGES = ("sacup", "torch", "pytorch-lightning", "segmentation-models-pytorch", "timm", "kornia", "numpy")


def describe_environment() -> dict[str, Any]:
    versions = {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}
    return {"versions": versions, "commit": _get_commit()}


def _get_commit() -> str | None:
    """The commit of the sacup checkout that is running, or of the git URL that was installed."""
    root = Path(__file__).parents[1]
    if (root / ".git").exists() and shutil.which("git"):
        command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    origin = json.loads(distribution("sacup").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")
