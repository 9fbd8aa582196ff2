# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Which claims hold?
#
# A table has many cells, and some differences between them are luck. This chapter first compares the dense
# and the tropical head image by image and seed by seed. Then it goes through the paper's experimental claims.
# It reads the same records as [the tables](13_tables.py), and `TROPICAL_PROFILE` selects them in the same
# way.

# %%
import os

import pandas as pd
from scipy.stats import binomtest

from tropical import experiments

profile = os.environ.get("TROPICAL_PROFILE", "cpu")
cells = pd.DataFrame(experiments.results(profile)).query("n > 0")
cells["data"] = cells["data"].str.removesuffix("-sample")

# %% [markdown]
# A network that gives one answer to every image cannot be fooled any further, and would win many of the
# comparisons below. So we count a model's results under attack only if it is at least twice as accurate as
# a guess. That leaves out the tropical ResNet50.

# %%
clean = cells["error"].where(cells["attack"] == "clean")
clean = clean.groupby([cells[key] for key in ("data", "backbone", "model", "epochs", "seed")])
cells = cells[(cells["attack"] == "clean") | (clean.transform("max") <= 0.8)]

# %% [markdown]
# ## A paired comparison
#
# With one seed, the two heads start from the same backbone, see the training images in the same order, and
# face the same test images. So we count the images that are broken under only one of them. If the heads were
# equally robust, each such image would fall to either side like a fair coin, and $p$ is the chance of a split
# as uneven as ours.


# %%
def paired(first, second):
    """One row for each setting in which both models were measured."""
    keys = ["data", "backbone", "epochs", "attack", "seed"]
    a, b = (cells[cells["model"] == name].set_index(keys) for name in (first, second))
    both = a.join(b.add_suffix("_b"), how="inner")
    splits = [
        ((s & ~t).sum(), (s ^ t).sum()) for s, t in zip(both["success"], both["success_b"], strict=True)
    ]
    p = [binomtest(k, n).pvalue if n else 1.0 for k, n in splits]
    return pd.DataFrame({"images": both["n"], first: both["error"], second: both["error_b"], "p": p})


heads = paired("dense", "tropical").sort_index()
shown = heads.query("attack in ['clean', 'pgd-linf', 'audit-linf']").droplevel("backbone")
shown.style.format({"images": "{:,}", "dense": "{:.1%}", "tropical": "{:.1%}", "p": "{:.2g}"})

# %% [markdown]
# A small $p$ says that these two networks differ, not that the two *designs* do: training twice with other
# seeds also gives two different networks. Where there are several seeds, the next table shows the tropical
# head's error minus the dense head's, in points, with the least and the greatest over the seeds.

# %%
gaps = (100 * (heads["tropical"] - heads["dense"])).groupby(["data", "backbone", "epochs", "attack"])
gaps = gaps.agg(seeds="count", mean="mean", least="min", greatest="max")
gaps.query("seeds > 1").style.format(precision=1)

# %% [markdown]
# On MNIST after 20 epochs, the paper's PGD and SLIDE favour the tropical head with every seed, and by a lot.
# The audit favours now one head and now the other. In $\ell_\infty$, seed 1 is significantly worse with a
# tropical head and seed 2 significantly better, and the mean gap is about zero. The luck of training
# outweighs the choice of head.
#
# On SVHN something is left. In $\ell_\infty$, PGD favours the tropical head by 23 points on average, and the
# audit still does so with every seed, by 3 on average. That may be a small real gain, or masking that the
# audit has not seen through. Either way, about nine images in ten are broken.
#
# ## The claims
#
# Each claim becomes a test, which is applied to every setting that has been run: each data set, length of
# training, seed and attack. A claim **holds** if it passes everywhere, **partly holds** if it passes
# somewhere, and **does not hold** if it passes nowhere. With no setting to try, it is **not tested at the
# paper's size**. "Fewer errors" means fewer with $p < 0.05$.

# %% tags=["hide-input"]
PAPER = ["slide", "pgd-l2", "carlini-wagner", "pgd-linf", "spsa"]
AUDITS = ["audit-linf", "audit-l2", "audit-l1"]


def claim(text, test, frame, passed):
    """A row of the table. The evidence is the count of passes, and the models' mean figures."""
    if not len(frame):
        return text, test, "not tested at the paper's size", ""
    passed, evidence = passed.loc[frame.index], []
    levels = [name for name in ("data", "backbone", "epochs") if name in frame.index.names]
    for (data, backbone, *epochs), part in frame.groupby(levels, sort=False):
        where = (
            experiments.NAMES[data]
            + " with ResNet50" * (backbone == "resnet50")
            + "".join(f", {n} epochs" for n in epochs)
        )
        means = part.drop(columns=["images", "p"], errors="ignore").mean()
        figures = ", ".join(f"{name} {value:{'.1%' if epochs else ',.0f'}}" for name, value in means.items())
        evidence.append(f"{where}: {passed.loc[part.index].sum()} of {len(part)} pass ({figures})")
    verdict = "holds" if passed.all() else "partly holds" if passed.any() else "does not hold"
    return text, test, verdict, "<br>".join(evidence)


# %% tags=["hide-input"]
fewer = heads.eval("tropical < dense and p < 0.05")
robust = paired("dense-at", "tropical-at")
mean = cells.groupby(["data", "backbone", "epochs", "attack", "model"])["error"].mean().unstack()
mean = mean.reindex(columns=["dense", "tropical", "dense-at", "mmr"])
defended = mean[["dense-at", "mmr"]].groupby(["data", "backbone", "attack"]).mean()
mean = mean[["dense", "tropical"]].join(defended).reorder_levels(mean.index.names)
between, mmr = mean.drop(columns="mmr").dropna(), mean[["tropical", "mmr"]].dropna()
costs = pd.DataFrame(experiments.epoch_times().figures["rows"]).set_index(["data", "backbone", "model"])
size, time = (costs[column].unstack()[["dense", "tropical"]] for column in ("parameters", "seconds"))

claims = [
    claim("The tropical head adds no parameters", "As many as dense", size, size.eval("tropical == dense")),
    claim(
        "It trains as fast",
        "An epoch's seconds are at most 15% more",
        time,
        time.eval("tropical < 1.15 * dense"),
    ),
    claim(
        "It is as accurate",
        "Dense does not have fewer clean errors",
        heads.query("attack == 'clean'"),
        heads.eval("tropical <= dense or p >= 0.05"),
    ),
    claim(
        "On MNIST it does better under all five attacks",
        "Fewer errors than dense",
        heads.query("data == 'mnist' and attack in @PAPER"),
        fewer,
    ),
    claim(
        "So it does on CIFAR-10",
        "The same, for ResNet50 after 100 epochs",
        heads.query("backbone == 'resnet50' and epochs == 100 and attack in @PAPER"),
        fewer,
    ),
    claim(
        "Carlini-Wagner often fails against it",
        "Fewer errors than dense",
        heads.query("attack == 'carlini-wagner'"),
        fewer,
    ),
    claim(
        "It is robust against white-box attacks",
        "Fewer errors than dense under the audit",
        heads.query("attack in @AUDITS"),
        fewer,
    ),
    claim(
        "It is close to the defended models",
        "Under the audit, nearer to dense + AT than to dense",
        between.query("attack in @AUDITS"),
        (between["tropical"] - between["dense-at"]).abs() < (between["tropical"] - between["dense"]).abs(),
    ),
    claim(
        "Adversarial training makes the heads alike",
        "Neither has fewer errors, C&W aside",
        robust.query("attack != 'carlini-wagner'"),
        robust["p"] >= 0.05,
    ),
    claim(
        "MMR resists gradient attacks far better",
        "Under the audit, at most half the tropical head's error",
        mmr.query("attack in @AUDITS"),
        mmr.eval("mmr <= tropical / 2"),
    ),
]
table = pd.DataFrame(claims, columns=["The paper's claim", "Test", "Verdict", "Evidence"])
table.style.hide().set_table_attributes('class="dataframe claims"').set_properties(
    ["Verdict"], **{"font-weight": "bold"}
)

# %% [markdown]
# The paper's pattern repeats: under its attacks the tropical head does better on MNIST in every setting,
# at its own 100 epochs too. Its conclusion does not follow. Under the audit, on MNIST, the head is
# significantly better in one setting of twelve and significantly *worse* in four. Two of those four are at
# 100 epochs, where we have one seed.
#
# The head hides gradients after adversarial training too, outside the norm that was trained for. In $\ell_1$,
# SLIDE then favours it on MNIST, while the audit finds 13 points more error than with a dense head. On SVHN
# and CIFAR-10 the adversarially trained tropical head is significantly worse than the dense one under every
# audit. That is after 8 epochs, and with more it may catch up.
#
# The claim of equal accuracy fails in one place, the ResNet50 that [stalled](13_tables.py).
#
# On MNIST our MMR model had 5 epochs to the paper's 100. It halves the tropical head's error in
# $\ell_\infty$, but is nowhere near the paper's figures of under 1% for PGD and SLIDE. On SVHN our still
# shorter run halves it in no norm.

# %% tags=["hide-cell"]
if profile == "cpu":
    mnist = heads.query("data == 'mnist'")
    assert mnist.query("attack in @PAPER").eval("tropical < dense and p < 0.05").all()
    audited = mnist.query("attack in @AUDITS")
    better, worse = (audited.query(f"p < 0.05 and tropical {sign} dense") for sign in "<>")
    assert (len(audited), len(better), len(worse), len(worse.query("epochs == 100"))) == (12, 1, 4, 2)
    assert abs(gaps.loc[("mnist", "cnn", 20, "audit-linf"), "mean"]) < 0.5
    extra = robust.eval("`tropical-at` - `dense-at`").sort_index().loc["mnist", "cnn", 8]
    assert extra["slide", 0] < 0 and round(100 * extra["audit-l1", 0]) == 13
    assert mmr.query("data == 'mnist' and attack == 'audit-linf'").eval("mmr <= tropical / 2").all()
    assert not mmr.query("data == 'svhn' and attack in @AUDITS").eval("mmr <= tropical / 2").any()
    colour = robust.query("data != 'mnist' and attack in @AUDITS")
    assert len(colour) == 6 and colour.eval("`tropical-at` > `dense-at` and p < 0.05").all()
    unequal = heads.query("attack == 'clean' and tropical > dense and p < 0.05")
    assert unequal.index.get_level_values("backbone").tolist() == ["resnet50"]
    svhn = gaps.loc["svhn", "cnn", 20]
    assert svhn.loc[["pgd-linf", "audit-linf"], "mean"].round().tolist() == [-23, -3]
    assert svhn.loc["audit-linf", "greatest"] < 0
    assert heads.query("data == 'svhn' and attack == 'audit-linf'")["tropical"].min() > 0.88
