"""The paper's attacks against known answers."""

import numpy as np
import pytest

from tropical import attacks, backend


@pytest.mark.parametrize(
    ("attack", "norm", "options"),
    [
        (attacks.pgd, "linf", {"norm": "linf", "eps": 0.2}),
        (attacks.pgd, "l2", {"norm": "l2", "eps": 0.6, "steps": 400, "step_size": 0.1}),
        (attacks.pgd, "l1", {"norm": "l1", "eps": 1.5, "steps": 2000, "step_size": 0.01}),
        (attacks.slide, "l1", {"eps": 1.5, "steps": 2000}),
    ],
)
def test_gradient_attacks_reach_the_optimum_of_a_linear_model(two, attack, norm, options):
    result = attack(two.build(scale=0.1), two.x, two.y, **options)
    towards = (two.w[:, 1] - two.w[:, 0]) * (1 - 2 * two.y[:, None])
    best = [two.gain(g, x, norm, options["eps"]) for g, x in zip(towards, two.x, strict=True)]
    np.testing.assert_allclose(((result.adversarial - two.x) * towards).sum(axis=1), best, rtol=0.01)


def test_spsa_breaks_exactly_what_can_be_broken(two):
    radii = two.radii("linf")
    eps = np.median(radii)
    result = attacks.spsa(two.model, two.x, two.y, eps=eps, steps=150, learning_rate=0.02)
    np.testing.assert_array_equal(result.success, radii < eps)


@pytest.mark.parametrize("batch_size", [16, 100, 4096])  # a part of an image's probes, three images', all
def test_spsa_keeps_each_images_probes_apart_in_any_batch(two, batch_size):
    radii = two.radii("linf")
    eps = np.median(radii)
    options = {"steps": 150, "samples": 16, "learning_rate": 0.02, "batch_size": batch_size}
    result = attacks.spsa(two.model, two.x, two.y, eps=eps, **options)
    assert result.success[radii < 0.8 * eps].all()
    assert not result.success[radii > eps].any()


def test_spsa_needs_no_tensors(two):
    result = attacks.spsa(
        lambda x: np.asarray(x) @ two.w + two.b, two.x, two.y, eps=1, learning_rate=0.1, samples=16
    )
    assert result.success.all()


def test_carlini_wagner_finds_the_nearest_point_of_a_linear_model(two):
    result = attacks.carlini_wagner(two.model, two.x, two.y, steps=600, search_steps=8, initial_constant=1.0)
    assert result.success.all()
    np.testing.assert_allclose(result.distance, two.radii("l2"), rtol=0.02, atol=2e-3)


def test_carlini_wagner_without_bounds_finds_the_distance_to_the_plane(two):
    options = {
        "steps": 300,
        "search_steps": 4,
        "learning_rate": 0.01,
        "initial_constant": 2.0,
        "bounds": None,
    }
    gap = np.abs((two.x @ two.w + two.b) @ [1, -1]) / np.linalg.norm(two.w @ [1, -1])
    np.testing.assert_allclose(
        attacks.carlini_wagner(two.model, two.x, two.y, **options).distance, gap, atol=0.03
    )


def test_the_smooth_variant_escapes_flat_regions(tropical_cnn, sample):
    x, y = sample.x_test[:12], sample.y_test[:12]
    plain, smooth = (
        attacks.carlini_wagner(
            tropical_cnn, x, y, steps=100, search_steps=2, initial_constant=100.0, smooth=s
        )
        for s in (False, True)
    )
    assert plain.error < 0.5 and smooth.error > 0.8


@pytest.mark.skipif(backend.NAME != "tensorflow", reason="compares with CleverHans' TensorFlow code")
@pytest.mark.parametrize("steps", [1, 2, 5, 12])
def test_pgd_agrees_with_cleverhans_step_for_step(sample, steps):
    from cleverhans.tf2.attacks.projected_gradient_descent import projected_gradient_descent

    from tropical import models

    model, x = models.build(head="tropical"), sample.x_test[:4]
    y = np.argmax(model(x), axis=1)
    theirs = projected_gradient_descent(model, x, 0.1, 0.02, steps, np.inf, clip_min=0, clip_max=1, y=y)
    ours = attacks.pgd(model, x, y, eps=0.1, step_size=0.02, steps=steps, random_start=False)
    np.testing.assert_allclose(ours.adversarial, theirs, atol=1e-6)
