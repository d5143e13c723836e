"""The Marine Debris water-tank data set, from a directory or downloaded once into the cache."""

from dataclasses import replace
from pathlib import Path

from sacup.data.datasets.base import Dataset
from sacup.data.datasets.directory import DirectoryDataset
from sacup.data.readers.download import Download
from sacup.errors import ConfigError
from sacup.io.cache import Cache

CREDIT = (
    "Marine Debris was collected by Matias Valdenegro-Toro and labelled by Deepak Singh (arXiv 2108.06800). "
    "Its repository states no licence, and its Zenodo record is reported to be CC BY-NC-SA 4.0: "
    "check before commercial use."
)


class MarineDebris(DirectoryDataset):
    download: Download

    def resolve_root(self, cache: Cache) -> Path:
        if self.root is not None:
            clone_subdirectory = self.root / self.download.folder
            return clone_subdirectory if clone_subdirectory.is_dir() else self.root
        if cache.directory is None:
            raise ConfigError("data=marine_debris needs data.root, or a cache_dir to download into.")
        return self.download.fetch_directory(cache.directory / f"marine-debris-{self.download.commit[:12]}")

    def read(self, cache: Cache) -> Dataset:
        dataset = super().read(cache)
        return replace(dataset, notes=(CREDIT, *dataset.notes))
