"""Published results from `experiments/published`, and their matching to variants."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import yaml
from pydantic import BaseModel

from sacup.results.grouping import Study, Variant
from sacup.results.settings import METHOD_KEY, Settings, format_value
from sacup.results.tables import Table

_CUSTOM_CLASS_KEYS = ("augmentation._target_", "model._target_")
"""Normalised settings contain these only for a user's own class."""


class PublishedResult(BaseModel):
    """One published score, with the settings that a variant must have to be shown beside it."""

    label: str
    methods: list[str]
    settings: dict[str, Any]
    condition: str | None = None
    miou: float
    mean_accuracy: float | None = None
    iou: dict[str, float] = {}

    def matches_variant(self, variant: Variant) -> bool:
        return (
            variant.settings[METHOD_KEY] in self.methods
            and _has_settings(variant.settings, self.settings)
            and not any(key in variant.settings for key in _CUSTOM_CLASS_KEYS)
        )


@dataclass(frozen=True)
class PublishedTable:
    """A table or figure of a paper."""

    name: str
    source: str
    protocol: dict[str, Any]
    notes: list[str]
    results: list[PublishedResult]

    def describe_protocol_differences(self, study: Study, variants: Sequence[Variant]) -> list[str]:
        descriptions = []
        for key, published_value in self.protocol.items():
            values = [
                study.frame_count if key == "frames" else variant.settings.get(key) for variant in variants
            ]
            if key.startswith("augmentation."):  # only some methods have the setting
                values = [value for value in values if value is not None]
            if differing_values := sorted(
                {format_value(value) for value in values if value != published_value}
            ):
                description = (
                    f"{key} is {' or '.join(differing_values)} here and {format_value(published_value)} there"
                )
                descriptions.append(description.replace("null", "unset"))
        return descriptions


@dataclass(frozen=True)
class PublishedCurve:
    """The mIoU of one published method at several label counts."""

    label: str
    miou_by_label_count: dict[int, float]
    note: str


@cache
def _load_papers() -> list[dict[str, Any]]:
    paths = sorted((files("sacup.experiments") / "published").iterdir(), key=lambda path: path.name)
    return [yaml.safe_load(path.read_bytes()) for path in paths if path.name.endswith(".yaml")]


@cache
def load_tables() -> list[PublishedTable]:
    return [
        PublishedTable(
            name=f"{paper['paper']}, {table['name']}",
            source=paper["title"],
            protocol=_merge_sections("protocol", paper, table),
            notes=[*paper["notes"], *table.get("notes", [])],
            results=[
                PublishedResult(**result | {"settings": _merge_sections("settings", paper, table, result)})
                for result in table["results"]
            ],
        )
        for paper in _load_papers()
        for table in paper.get("comparisons", [])
    ]


def find_result(variant: Variant) -> PublishedResult | None:
    """Find the first published result on the whole test set that matches `variant`."""
    results = (result for table in load_tables() for result in table.results if result.condition is None)
    return next((result for result in results if result.matches_variant(variant)), None)


def find_tables(study: Study) -> Iterator[tuple[PublishedTable, list[Variant]]]:
    """Yield each table with its matching variants, unless earlier tables matched all of them."""
    matched_variants: set[Variant] = set()
    for table in load_tables():
        variants = [
            variant
            for variant in study.variants
            if any(result.matches_variant(variant) for result in table.results)
        ]
        if not matched_variants.issuperset(variants):
            yield table, variants
        matched_variants.update(variants)


def find_label_budget_curves(study: Study) -> list[PublishedCurve]:
    """Find the curves that were published for the study's data set and kind of split."""
    return [
        PublishedCurve(label, scores, " ".join([*paper["notes"], f"Source: {paper['title']}."]))
        for paper in _load_papers()
        if _has_settings(study.variants[0].settings, paper["settings"])
        for label, scores in paper.get("label_budget", {}).items()
    ]


def load_dataset_tables(data_name: str) -> dict[str, Table]:
    """Load the papers' descriptive tables of a data set, by table name."""
    return {
        table["name"]: Table(f"Published: {paper['paper']}, {table['name']}", table["columns"], table["rows"])
        for paper in _load_papers()
        if paper["settings"]["data.name"] == data_name
        for table in paper.get("descriptions", [])
    }


def _has_settings(settings: Settings, required_settings: Settings) -> bool:
    """A required value of `[]` matches an unset key."""
    return all(settings.get(key, []) == value for key, value in required_settings.items())


def _merge_sections(key: str, *sections: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for section in sections for name, value in section.get(key, {}).items()}
