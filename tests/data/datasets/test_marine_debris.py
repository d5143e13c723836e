import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from sacup.data.readers.download import hash_tree
from sacup.errors import DatasetError
from sacup.io.cache import Cache

DATA_DIRECTORY = "md_fls_dataset/data/watertank-segmentation"


@pytest.fixture
def remote_overrides(tmp_path):
    """Create a local repository with the real one's layout, and return the overrides that select it."""
    root = tmp_path / "remote"
    for name in ("Images", "Masks", "Other"):
        (root / DATA_DIRECTORY / name).mkdir(parents=True)
        for index in range(2):
            Image.fromarray(np.eye(8, dtype=np.uint8) * (index + 1)).save(
                root / DATA_DIRECTORY / name / f"{index}.png"
            )

    def run_git(*arguments):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments]
        return subprocess.check_output(command, cwd=root, env=environment, text=True).strip()

    run_git("init", "-q", "--object-format=sha1")
    run_git("config", "uploadpack.allowFilter", "true")
    run_git("add", ".")
    run_git("commit", "-qm", "Pinned")
    settings = {"url": root.as_uri(), "commit": run_git("rev-parse", "HEAD")}
    settings |= {
        f"trees.{name}": run_git("rev-parse", f"HEAD:{DATA_DIRECTORY}/{name}") for name in ("Images", "Masks")
    }
    run_git("rm", "-q", f"{DATA_DIRECTORY}/Images/1.png")
    run_git("commit", "-qm", "Later")
    return ["data=marine_debris", *(f"data.download.{name}='{value}'" for name, value in settings.items())]


def test_download_pinned_commit_is_fetched_once_and_attributed(tmp_path, create_group, remote_overrides):
    config = create_group("data", *remote_overrides)
    cache = Cache(tmp_path / "cache")
    dataset = config.load(cache)
    assert dataset.frames.names == ("0", "1")
    assert "Deepak Singh" in dataset.notes[0]
    assert "licence" in dataset.notes[0]
    assert sorted(path.name for path in config.resolve_root(cache).iterdir()) == ["Images", "Masks"]
    (config.resolve_root(cache) / "Masks" / "0.png").write_bytes(b"damaged")
    assert config.load(cache).frames.digest == dataset.frames.digest
    shutil.rmtree(tmp_path / "remote")
    assert config.load(cache).frames.digest == dataset.frames.digest


@pytest.mark.parametrize(
    ("override", "message"),
    [(f"trees.Masks={'a' * 40}", "pinned hashes"), (f"commit={'a' * 40}", r"(?s)Cannot fetch.*data\.root")],
)
def test_download_failure_leaves_no_files(tmp_path, create_group, remote_overrides, override, message):
    with pytest.raises(DatasetError, match=message):
        create_group("data", *remote_overrides, f"data.download.{override}").load(Cache(tmp_path / "cache"))
    assert {path.suffix for path in (tmp_path / "cache").iterdir()} <= {".lock"}


def test_marine_debris_real_files_load_and_match_pinned_hashes(real_data_directory, create_group, cache_dir):
    config = create_group(
        "data", "data=marine_debris", f"data.root='{real_data_directory / 'marine-debris'}'"
    )
    frames = config.load(Cache(cache_dir)).frames
    assert frames.images.shape == (1868, 480, 320)
    assert frames.pixel_counts.sum(dim=0).all()
    assert list(frames.rules) == list(frames.classes[1:])
    assert {name: hash_tree(config.root / name) for name in config.download.trees} == config.download.trees


def test_download_with_sha256_git_configuration_succeeds(
    tmp_path, create_group, remote_overrides, monkeypatch
):
    (tmp_path / "gitconfig").write_text("[init]\ndefaultObjectFormat = sha256\n[core]\nautocrlf = true\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    assert create_group("data", *remote_overrides).load(Cache(tmp_path / "cache")).frames.names == ("0", "1")
