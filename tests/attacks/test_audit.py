from pathlib import Path

import keras
import numpy as np
import pytest
from keras import ops
from scipy.stats import binomtest

from tropical import attacks, experiments, geometry, models, records
from tropical.layers import TropicalHead

NORMS = pytest.mark.parametrize("norm", ["linf", "l2", "l1"])


@NORMS
@pytest.mark.parametrize("quantile", [0.2, 0.8])
def test_the_audit_is_exact_on_a_linear_model(four, norm, quantile):
    radii = four.radii(norm)
    eps = np.quantile(radii, quantile)
    report = attacks.audit(four.model, four.x, four.y, norm=norm, eps=eps, prove=False)
    np.testing.assert_array_equal(report.success, radii < eps)


@NORMS
def test_minimum_norm_finds_the_radii_of_a_linear_model(four, norm):
    radii, curve = four.radii(norm), attacks.minimum_norm(four.model, four.x, four.y, norm=norm)
    assert (curve.distance >= radii * (1 - 1e-5)).all()
    np.testing.assert_allclose(curve.distance, radii, rtol=0.02, atol=2e-4)
    np.testing.assert_array_equal(curve.error_at([0, np.median(curve.distance), np.inf]), [0, 0.5, 1])


def test_an_image_that_cannot_be_broken_has_infinite_distance(two):
    curve = attacks.minimum_norm(lambda x: two.model(x) + ops.array([1e3, 0.0]), two.x[:2], [0, 1], effort=0)
    assert list(curve.distance) == [np.inf, 0] and curve.error_at(np.inf) == 0.5


@pytest.fixture(scope="module")
def flat():
    """A bare tropical head nested in a model, far out in its flat regions, and the exact ℓ∞ radii."""
    rng = np.random.default_rng(0)
    head = TropicalHead(4)
    model = keras.Sequential([keras.Input((6,)), keras.Sequential([head])])
    head.set_weights([rng.normal(size=(4, 6)), np.zeros(4)])
    x = rng.normal(scale=20, size=(100, 6)).astype("float32")
    y = geometry.scores(x, head.prototypes).argmin(axis=1)
    return model, x, y, geometry.robust_radius(x, head.prototypes) / 2


def test_the_audit_crosses_the_flat_regions_that_stop_pgd(flat):
    model, x, y, radii = flat
    options = {"eps": np.median(radii), "bounds": None}
    report = attacks.audit(model, x, y, prove=False, **options)
    np.testing.assert_array_equal(report.success, radii < options["eps"])
    assert attacks.pgd(model, x, y, **options).error < report.error - 0.1
    assert report.zero_gradients > 30


def test_a_proof_spares_the_search(flat):
    model, x, y, radii = flat
    report = attacks.audit(model, x, y, eps=0.9 * radii.min(), bounds=None)
    assert report.bracket == (1, 1) and not report.stages


def test_a_union_breaks_what_any_norm_breaks(four):
    budgets = {norm: np.quantile(four.radii(norm), 0.4) for norm in ("l1", "linf")}
    report = attacks.audit(four.model, four.x, four.y, norm=list(budgets), eps=list(budgets.values()))
    first, second = (four.radii(norm) < eps for norm, eps in budgets.items())
    np.testing.assert_array_equal(report.norm, np.where(first, "l1", np.where(second, "linf", "")))
    assert not (report.proved & (first | second)).any()


def test_a_union_needs_a_budget_for_each_norm(four):
    with pytest.raises(ValueError, match="one eps for each"):
        attacks.audit(four.model, four.x, four.y, norm=["linf", "l2"], eps=0.1)


def test_transfer_breaks_a_model_that_gives_only_labels(four):
    def labels_only(x):
        return ops.one_hot(ops.argmax(four.model(x), axis=1), 4) * 3.0

    eps = np.median(four.radii("linf"))
    report = attacks.audit(labels_only, four.x, four.y, eps=eps, transfer=[four.model], effort=0)
    assert {stage.name: stage.broken for stage in report.stages}["transfer"] == report.success.sum() == 20


@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.25), ("l2", 3.0), ("l1", 20.0)])
def test_rounding_the_pixels_does_not_pass_for_robustness(sample, norm, eps):
    model = models.load(experiments.model_path("dense"))

    def rounded(x):
        return model(ops.round(255 * x) / 255)

    report = attacks.audit(rounded, sample.x_test[:8], sample.y_test[:8], norm=norm, eps=eps)
    assert report.error >= 7 / 8
    assert "Search without gradients broke" in str(report)


def at_two_scales(model, x, y, **options):
    """Both audits get a function, since a bare Keras model is run by code that rounds differently."""
    return [attacks.audit(lambda x, k=k: k * model(x), x, y, **options).adversarial for k in (1, 1024)]


def test_a_network_trained_to_be_flat_does_not_pass_for_robust_in_l1(sample):
    # Runs that take their gradients only where they stand break a little over half of these images.
    model = models.load(Path(__file__).parents[2] / "book/results/models/mnist-tropical-at.keras")
    x, y, options = sample.x_train[:24], sample.y_train[:24], {"norm": "l1", "eps": 5.6, "prove": False}
    assert attacks.audit(model, x, y, **options).error >= 0.75
    np.testing.assert_array_equal(*at_two_scales(model, x, y, effort=0, **options))


@pytest.fixture(scope="module")
def real(tropical_cnn, sample):
    x, y = sample.x_test[:40], sample.y_test[:40]
    return x, y, attacks.audit(tropical_cnn, x, y)


def test_the_audit_beats_pgd_on_the_tropical_cnn(tropical_cnn, real):
    x, y, report = real
    pgd = attacks.pgd(tropical_cnn, x, y, step_size=0.005).success
    assert (report.success >= pgd).all() and report.success.sum() > pgd.sum()


def test_the_logits_scale_changes_nothing(tropical_cnn, real):
    np.testing.assert_array_equal(*at_two_scales(tropical_cnn, *real[:2]))


def test_no_image_is_let_off_because_of_the_others(tropical_cnn, real):
    x, y, report = real
    assert all(
        attacks.audit(tropical_cnn, x[[i]], y[[i]], prove=False).success[0]
        for i in np.flatnonzero(report.success)
    )


def test_more_effort_only_adds(tropical_cnn, real):
    x, y, report = real
    more = attacks.audit(tropical_cnn, x[:10], y[:10], effort=2)
    assert (more.success >= report.success[:10]).all()
    assert sum(stage.passes for stage in more.stages if stage.name == "restarts") > 0


def test_a_report_prints_plots_and_saves(real, tmp_path):
    report = real[2]
    assert "ℓ∞ ≤ 0.1 (10.0% of the range)" in str(report)
    assert f"{report.error:.1%}" in report._repr_html_()
    assert sum(bar.get_width() for bar in report.plot().patches) == pytest.approx(1)
    report.save(tmp_path / "audit.json")
    figures = records.read(tmp_path / "audit.json").figures
    assert sum(figures["success"]) == sum(figures["clean_wrong"]) + sum(
        s["broken"] for s in figures["stages"]
    )


@pytest.mark.parametrize("count", [0, 7, 40])
def test_the_interval_is_clopper_and_pearsons(count):
    assert attacks.interval(count, 40) == pytest.approx(tuple(binomtest(count, 40).proportion_ci()))
