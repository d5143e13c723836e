"""Lee et al.'s underwater sonar images: four conditions, supplied synthetic frames and a test set."""

from dataclasses import replace

from sacup.data.datasets.base import Dataset, Subset
from sacup.data.datasets.directory import DirectoryDataset
from sacup.errors import DatasetError
from sacup.io.cache import Cache

CREDIT = "USI is the supporting information of Lee et al. (doi:10.1371/journal.pone.0272602)."


class Usi(DirectoryDataset):
    def read(self, cache: Cache) -> Dataset:
        dataset = super().read(cache)
        if "test" not in dataset.subsets or set(dataset.subsets) == {"test"}:
            raise DatasetError(
                f"{self.root} needs train/, test/ and synthetic/, each with a directory for every condition "
                f"({', '.join(self.conditions or [])}) that holds images/ and masks/."
            )
        subsets: tuple[Subset, ...] = tuple(
            "test" if subset == "test" else "train" for subset in dataset.subsets
        )
        return replace(dataset, subsets=subsets, notes=(CREDIT, *dataset.notes))
