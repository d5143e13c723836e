"""Grouping of runs into studies and variants.

A study holds the runs with one data set, split and recipe. A variant holds the runs that differ in fold and
seed only; scores are averaged within a variant and nowhere else.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from sacup.results import variant_labels
from sacup.results.run_results import ScoredResult, ScoredRun
from sacup.results.settings import (
    LABEL_COUNT_KEY,
    METHOD_KEY,
    Settings,
    compute_signature,
    find_varying_keys,
    format_overrides,
    format_value,
    is_in_group,
)
from sacup.results.statistics import (
    PairedDifference,
    ScoreSummary,
    compute_paired_difference,
    summarize_scores,
)
from sacup.results.variant_labels import METHOD_GROUPS, SETUP_GROUPS, LabelTerms

type Metric = Callable[[ScoredResult], float | None]

_TITLE_KEYS = ("data.name", "split.name", "recipe.name")
_METHOD_ORDER = (
    *("baseline", "ta", "cutout", "cutmix", "objectaug"),
    *("sim2real", "supplied", "pix2pix", "sacup", "sacup_plus"),
)
"""The order of the papers' tables. Other methods follow alphabetically."""


def get_miou(result: ScoredResult) -> float:
    return result.test.miou


@dataclass(frozen=True, eq=False)
class Variant:
    method_terms: LabelTerms
    setup_terms: LabelTerms
    settings: Settings
    runs: Mapping[tuple[int, int], ScoredRun]
    """By (fold, seed)."""

    @property
    def method(self) -> str:
        return " ".join(self.method_terms.values())

    @property
    def setup(self) -> str:
        return " ".join(self.setup_terms.values())

    @property
    def label(self) -> str:
        return self.format_label()

    @cached_property
    def setup_signature(self) -> Hashable:
        return compute_signature(self.settings, *METHOD_GROUPS)

    @property
    def folds(self) -> list[int]:
        return sorted({fold for fold, _ in self.runs})

    @property
    def seeds(self) -> list[int]:
        return sorted({seed for _, seed in self.runs})

    def format_label(self, excluded_key: str | None = None) -> str:
        method = " ".join(term for key, term in self.method_terms.items() if key != excluded_key)
        setup = " ".join(term for key, term in self.setup_terms.items() if key != excluded_key)
        return f"{method} ({setup})" if setup else method

    def get_scores(self, metric: Metric = get_miou) -> dict[tuple[int, int], float]:
        return {key: score for key, run in self.runs.items() if (score := metric(run.result)) is not None}

    def summarize(self, metric: Metric = get_miou) -> ScoreSummary | None:
        return summarize_scores(self.get_scores(metric))

    def compute_mean(self, metric: Metric = get_miou) -> float | None:
        summary = self.summarize(metric)
        return summary.mean if summary else None

    def compute_difference(self, baseline: Variant) -> PairedDifference | None:
        """Compute the mIoU difference on the folds where both variants have the same test frames."""
        baseline_test_frames = {run.fold: set(run.result.split.test) for run in baseline.runs.values()}
        results = {
            key: run.result
            for key, run in self.runs.items()
            if set(run.result.split.test) == baseline_test_frames.get(run.fold)
        }
        if not results:
            return None
        test_train_ratios = [
            len(result.split.test) / self._estimate_pool_size(result) for result in results.values()
        ]
        scores = {key: result.test.miou for key, result in results.items()}
        return compute_paired_difference(scores, baseline.get_scores(), fmean(test_train_ratios))

    def _estimate_pool_size(self, result: ScoredResult) -> float:
        """Estimate the training frame count before a label budget, which does not increase fold overlap."""
        split = result.split
        if LABEL_COUNT_KEY not in self.settings:
            return max(len(split.train), 1) / self.settings.get("split.train_fraction", 1)
        fold_count = self.settings.get("split.folds", 0)
        if self.settings.get("split.name") == "given":
            return max(len(split.val) * (fold_count - 1), len(split.train), 1)
        return max(len(split.test) * (fold_count - 2), len(split.train), 1)


@dataclass(frozen=True, eq=False)
class Study:
    title: str
    variants: Sequence[Variant]

    @cached_property
    def runs(self) -> list[ScoredRun]:
        return [run for variant in self.variants for run in variant.runs.values()]

    @cached_property
    def frame_count(self) -> int:
        """The number of distinct frames in the runs' splits. A label budget omits some frames."""
        splits = [run.result.split for run in self.runs]
        return len({name for split in splits for name in (*split.train, *split.val, *split.test)})

    @cached_property
    def setups(self) -> list[list[Variant]]:
        return group_by(self.variants, lambda variant: variant.setup_signature)

    def group_series(self, *keys: str) -> list[list[Variant]]:
        """Group the variants that differ in `keys` only."""
        return group_by(self.variants, lambda variant: compute_signature(variant.settings, *keys))

    def find_baseline(self, variant: Variant, method: str) -> Variant | None:
        """Find the variant of `method` with the same setup and the fewest non-default settings.

        For `method="baseline"`, a variant without synthetic frames is the fallback.
        """
        peers = [peer for peer in self.variants if peer.setup_signature == variant.setup_signature]
        candidates = [peer for peer in peers if peer.settings[METHOD_KEY] == method]
        if not candidates and method == "baseline":
            candidates = [peer for peer in peers if peer.settings.get("mix.synthetic") == 0]
        return min(
            candidates,
            key=lambda peer: variant_labels.count_non_default_settings(peer.settings),
            default=None,
        )

    def describe_missing_runs(self, variant: Variant) -> str:
        """List the folds without a result, then the folds that lack a seed of the variant's other folds."""
        study_folds = {run.fold for run in self.runs}
        recorded_count = max(run.result.split.fold_count or 0 for run in self.runs)
        fold_count = recorded_count or variant.settings.get("split.folds", 0)
        descriptions = []
        if missing_folds := sorted((study_folds | set(range(fold_count))) - set(variant.folds)):
            description = f"fold{'s' * (len(missing_folds) > 1)} {', '.join(map(str, missing_folds))}"
            # sacup 0.2.0 did not record that data with its own validation and test sets has one fold.
            if not recorded_count and variant.settings.get("split.name") == "given" and study_folds == {0}:
                description += ", unless the data has both a val and a test set"
            descriptions.append(description)
        expected_runs = [(fold, seed) for fold in variant.folds for seed in variant.seeds]
        descriptions += [
            f"fold {fold} seed {seed}" for fold, seed in expected_runs if (fold, seed) not in variant.runs
        ]
        return "; ".join(descriptions)


def group_by[Item](items: Iterable[Item], get_key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[get_key(item)].append(item)
    return list(groups.values())


def group_runs(runs: Sequence[ScoredRun]) -> tuple[list[Study], list[str]]:
    """Return the studies, largest first, and a warning for each duplicate run that is skipped."""
    run_groups = group_by(runs, lambda run: (_get_data_identity(run), compute_signature(run.settings)))
    study_groups = group_by(
        run_groups,
        lambda group: (
            _get_data_identity(group[0]),
            compute_signature(group[0].settings, *METHOD_GROUPS, *SETUP_GROUPS),
        ),
    )
    study_groups.sort(key=lambda groups: sum(map(len, groups)), reverse=True)
    representatives = [groups[0][0] for groups in study_groups]
    studies = []
    warnings: list[str] = []
    for groups, representative in zip(study_groups, representatives, strict=True):
        groups.sort(key=lambda group: _get_sort_key(group[0].settings))
        study_settings = [group[0].settings for group in groups]
        variants = [
            Variant(
                variant_labels.build_method_terms(settings, study_settings),
                variant_labels.build_setup_terms(settings, study_settings),
                settings,
                _index_unique_runs(group, warnings),
            )
            for group, settings in zip(groups, study_settings, strict=True)
        ]
        studies.append(Study(_format_title(representative, representatives), variants))
    return studies, warnings


def _index_unique_runs(runs: Sequence[ScoredRun], warnings: list[str]) -> dict[tuple[int, int], ScoredRun]:
    unique_runs: dict[tuple[int, int], ScoredRun] = {}
    for run in sorted(runs, key=lambda run: (run.fold, run.seed)):
        if (original := unique_runs.setdefault((run.fold, run.seed), run)) is not run:
            warnings.append(f"{run.directory} is skipped: it repeats the settings of {original.directory}.")
    return unique_runs


def _get_data_identity(run: ScoredRun) -> tuple[str, ...]:
    return run.result.data_digest, *run.result.classes


def _format_title(run: ScoredRun, representatives: Sequence[ScoredRun]) -> str:
    """Format a title for the study of `run` that is unique among `representatives`."""
    title_values = [run.settings.get(key) for key in _TITLE_KEYS]
    data_name, split_name, recipe_name = title_values
    same_name_settings = [
        other.settings
        for other in representatives
        if list(map(other.settings.get, _TITLE_KEYS)) == title_values
    ]
    keys = [
        key
        for key in find_varying_keys(same_name_settings)
        if not is_in_group(key, *METHOD_GROUPS, *SETUP_GROUPS)
    ]
    same_name_runs = [other for other in representatives if other.settings.get("data.name") == data_name]
    if len(set(map(_get_data_identity, same_name_runs))) > 1:
        data_name = f"{data_name} (content {run.result.data_digest[:8]})"
    return ", ".join(
        [f"{data_name}, {split_name} split, {recipe_name} recipe", *format_overrides(run.settings, keys)]
    )


def _get_sort_key(settings: Settings) -> tuple[Any, ...]:
    """Order variants by setup, then by method, with numeric settings in numeric order."""
    values = [
        (key, value, "") if isinstance(value, int | float) else (key, 0, format_value(value))
        for key, value in sorted(settings.items())
    ]
    setup_values = [value for value in values if is_in_group(value[0], *SETUP_GROUPS)]
    method_name = settings[METHOD_KEY]
    method_index = _METHOD_ORDER.index(method_name) if method_name in _METHOD_ORDER else len(_METHOD_ORDER)
    return setup_values, method_index, method_name, settings.get("self_training.rounds", 0), values
