import pytest


def test_paper_schedule_decays_and_validates_each_epoch(create_group):
    recipe = create_group("recipe", "recipe=paper")
    multipliers = [recipe.get_lr_multiplier(step, 10) for step in (0, 9, 10, 25)]
    assert multipliers == pytest.approx([1, 1, 0.99, 0.9801])
    assert recipe.get_validation_steps(10) == set(range(10, 501, 10))


def test_one_cycle_schedule_peaks_after_warmup(create_group):
    recipe = create_group("recipe", "recipe.steps=1000")
    multipliers = [recipe.get_lr_multiplier(step, 10) for step in range(1000)]
    assert multipliers[:100] == sorted(multipliers[:100])
    assert multipliers[100:] == sorted(multipliers[100:], reverse=True)
    assert [multipliers[step] for step in (0, 100, 999)] == pytest.approx([0, 1, 0], abs=1e-3)
