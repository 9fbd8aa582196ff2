# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The paper's tables
#
# {cite:t}`pasque2024` train seven models on three data sets, and attack each in five ways. This chapter sets
# our measurements beside theirs, and adds the audit in each of the three norms. It draws on the records
# that `tropical reproduce --profile cpu` writes. A cell without a record is shown as not run.
#
# To use another [profile](../book/reference/experiments.md), on a GPU kernel say, name it in `RUN` or in the
# environment variable `TROPICAL_PROFILE`. The chapter then runs what is left of it, and shows that.

# %%
import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from tropical import attacks, data, experiments, models, plots, records

plots.use_style()
RUN = os.environ.get("TROPICAL_PROFILE")  # "quick", "cpu" or "paper"
profile = RUN or "cpu"
if RUN:
    assert not experiments.run(experiments.cells(profile), profile=profile)

rows = experiments.results(profile)
paper = pd.read_csv(Path("../book/results/paper-tables.csv"), comment="#", index_col=[0, 1, 2])
print(f"{sum(row['n'] > 0 for row in rows)} of the {len(rows)} cells of the {profile} profile have been run")

# %% [markdown]
# ## The picture
#
# Each line starts at the error that the paper's attack finds, and ends at the error that the audit finds on
# the same images, with the same budget. A long line is robustness that was never there. A grey bar is the
# error without any attack, and AT is adversarial training.

# %%
plots.audit_gaps(rows)
plt.show()

# %% [markdown]
# ## How to read the tables
#
# Every entry is an error in percent, clean errors included. Ours has its exact 95% interval below it, which
# covers the choice of test images but not the luck of training: all models here have seed 0. Under
# Carlini-Wagner (C&W), the last line is the mean $\ell_2$ size of the examples that it found. We halve the
# paper's sizes, since its pixels span twice our range.
#
# The paper trains every model for 100 epochs, with 40 attack steps in adversarial training, and attacks all
# test images. The `cpu` profile trains for less, with 10 steps, and attacks the first few, as each table
# states. So a difference from the paper's figure is no error in the paper.

# %% tags=["hide-input"]
COLUMNS = {
    "clean": "clean",
    "slide": "SLIDE ℓ1",
    "pgd-l2": "PGD ℓ2",
    "carlini-wagner": "C&W ℓ2",
    "pgd-linf": "PGD ℓ∞",
    "spsa": "SPSA ℓ∞",
    "audit-l1": "audit ℓ1",
    "audit-l2": "audit ℓ2",
    "audit-linf": "audit ℓ∞",
}


def ours(row):
    if not row["n"]:
        return "not run"
    low, high = attacks.interval(row["success"].sum(), row["n"])
    text = f"<b>{100 * row['error']:.1f}</b><br><small>{100 * low:.1f}–{100 * high:.1f}</small>"
    sizes = row["distance"][row["success"] & (row["distance"] > 0)]
    return text + (f"<br>{sizes.mean():.2f}" if row["attack"] == "carlini-wagner" and len(sizes) else "")


def theirs(printed, attack):
    if attack not in printed:
        return ""
    return f"{printed[attack]:.1f}" + (f"<br>{printed['distance'] / 2:.2f}" * (attack == "carlini-wagner"))


def table(dataset, backbone="cnn"):
    lines, images = {}, {}
    for row in rows:
        if row["data"].startswith(dataset) and row["backbone"] == backbone and row["seed"] == 0:
            column = COLUMNS[row["attack"]]
            lines.setdefault(row["model"], {}).setdefault(f"{row['epochs']} epochs", {})[column] = ours(row)
            if row["n"]:
                images[column] = f"{row['n']:,}"
    frame = {}
    for key, runs in lines.items():
        model = experiments.NAMES[key]
        frame |= {(model, name): cells for name, cells in runs.items()}
        if (dataset, backbone, key) in paper.index:
            printed = paper.loc[dataset, backbone, key]
            frame[model, "the paper"] = {name: theirs(printed, attack) for attack, name in COLUMNS.items()}
    frame["our images", ""] = {name: images.get(name, "") for name in COLUMNS.values()}
    frame = pd.DataFrame(frame).T[list(COLUMNS.values())]
    return frame.style.set_table_attributes('class="dataframe results"')


# %% [markdown]
# ## Table 1: MNIST
#
# The budgets are 5.6 in $\ell_1$, 2.8 in $\ell_2$ and 0.1 in $\ell_\infty$. C&W has none.

# %%
table("mnist")

# %% [markdown]
# Read the plain tropical rows from left to right. Under each of the paper's attacks they have far fewer
# errors than the dense rows, as in the paper. In the last three columns, on the same images, the advantage
# is gone.
#
# Longer training widens the illusion. From 20 epochs to the paper's 100, the tropical head's error in
# $\ell_\infty$ *falls* under PGD, from 14.4% to 10.0%, and *rises* under the audit, from 26.8% to 40.2%.
#
# Adversarial training is the real thing, in the norm that it trains for: all three heads stay near 5% in
# $\ell_\infty$, and the audit adds half a point at most. It helps little in $\ell_1$. MMR lands between the
# plain and the adversarially trained models in $\ell_\infty$, at the price of more clean errors. The $\ell_2$
# budget is so large that the audit breaks nearly every image of every model.

# %% tags=["hide-cell"]
errors = pd.DataFrame(rows).query("n > 0 and seed == 0 and backbone == 'cnn'")
errors = 100 * errors.pivot(index=["data", "model", "epochs"], columns="attack", values="error")
if profile == "cpu":
    mnist = errors.loc["mnist"]
    assert np.allclose(mnist.loc["tropical", ["pgd-linf", "audit-linf"]], [[14.4, 26.8], [10.0, 40.2]])
    trained = mnist.query("model.str.endswith('-at')")
    assert trained["audit-linf"].between(4, 6).all() and trained["audit-l1"].min() > 60
    assert (trained["audit-linf"] - trained["pgd-linf"]).max() < 0.51
    assert 6 < mnist.loc[("mmr", 5), "audit-linf"] < 20 and mnist["clean"].idxmax() == ("mmr", 5)
    assert mnist["audit-l2"].min() > 99

# %% [markdown]
# ## Table 2: SVHN
#
# Here and on CIFAR-10 the budgets are 1.74, 0.87 and 4/255. MMR is trained on 10,000 images,
# [after five plain epochs](../book/reference/experiments.md). Our copy of SVHN did not come from the official
# files: its training digits were cropped again from the full photographs, and its test digits, the first
# 10,000, were read back from lossless enlargements.

# %%
table("svhn")

# %% [markdown]
# PGD in $\ell_\infty$ puts the tropical head 21 points ahead of the dense one. Under the audit its lead
# is one point, and [a little more with other seeds](14_claims.py). No plain model is of any use against this
# budget.
#
# Adversarial training brings the audit's error down to about a half. The tropical head is then the worst of
# the three, on clean images and under every audit: it starts more slowly, and after 8 epochs it has not
# caught up. In $\ell_1$, SLIDE misses about 20 points of each model's error. Our short MMR run lands between
# the plain and the adversarially trained models again, and gets a third of the clean images wrong.
#
# ## Table 3: CIFAR-10
#
# The paper uses ResNet50. Adversarial training of it belongs to the `paper` profile, so the `cpu` profile
# has only its plain heads, and all six models on the small CNN.

# %%
table("cifar10", "resnet50")

# %% [markdown]
# The tropical row has the fewest errors under every $\ell_2$ and $\ell_\infty$ attack, and it is the worst
# model in this book. Look at its clean error: it has hardly learned, and an attack cannot move an answer
# that ignores the image. The paper's model did learn, in twenty times our epochs.
#
# The likely obstacle is the [flat regions](07_gradients.py). When one feature is so large that it gives
# the maximum in the distance to *every* prototype, it cancels from the differences of the logits, and gets
# no gradient. `studies/resnet_start.py` counts how often that happens after one epoch, and tries two
# remedies. It uses seed 0, and measures on 1,000 held-out training images.

# %% tags=["hide-input"]
VARIANTS = {
    "dense": "dense",
    "tropical": "tropical",
    "smoothed": "tropical, trained with the audit's smooth gradient",
    "normalised": "tropical, after batch normalisation",
}
start = {name: records.read(f"../book/results/resnet-start/{key}.json") for key, name in VARIANTS.items()}
start = pd.DataFrame([record.figures for record in start.values()], index=list(start))
start = start.assign(loss=start["loss"].str[0])[["loss", "held_out_accuracy", "shared_maximum"]]
start.columns = ["training loss", "accuracy", "images with one maximum for all classes"]
start.style.format(dict(zip(start, ["{:.2f}", "{:.1%}", "{:.1%}"], strict=True)), na_rep="")

# %% [markdown]
# Both remedies remove most of the shared maxima and lower the loss, but neither catches up with the dense
# head. Luck matters too: this plain tropical run, whose batches come in another order, got further in one
# epoch than the one above in five.

# %%
table("cifar10", "cnn")

# %% [markdown]
# On the small CNN the story is the same. The paper's PGD shows a lead of 9 points in $\ell_\infty$, while the
# audit breaks over 98% of the images with either head. Our short adversarial training costs about 20 points
# of clean accuracy, and brings the audit's error down to about two thirds. As on SVHN, the tropical head is
# then the worst of the three under every audit.

# %% tags=["hide-cell"]
if profile == "cpu":
    lead = (errors.xs("dense", level="model") - errors.xs("tropical", level="model")).round()
    assert lead.loc[("svhn", 20), ["pgd-linf", "audit-linf"]].tolist() == [21, 1]
    assert lead.loc[("cifar10", 20), "pgd-linf"] == 9
    assert errors.loc["cifar10"].loc[["dense", "tropical"], "audit-linf"].min() > 98
    svhn = errors.loc["svhn"].droplevel("epochs")
    trained = svhn.query("model.str.endswith('-at')")
    assert trained["audit-linf"].between(49, 57).all()
    assert (trained[["clean", "audit-linf", "audit-l2", "audit-l1"]].idxmax() == "tropical-at").all()
    assert (trained["audit-l1"] - trained["slide"]).between(18, 23).all()
    assert 57 < svhn.loc["mmr", "audit-linf"] < 90 and 30 < svhn.loc["mmr", "clean"] < 35
    trained = errors.loc["cifar10"].droplevel("epochs").query("model.str.endswith('-at')")
    assert trained["audit-linf"].between(62, 70).all() and trained["clean"].between(41, 48).all()
    assert (trained[["clean", "audit-linf", "audit-l2", "audit-l1"]].idxmax() == "tropical-at").all()
    deep = pd.DataFrame(rows).query("backbone == 'resnet50'")
    best = deep.pivot(index="model", columns="attack", values="error").idxmin()
    assert set(best.index[best != "tropical"]) == {"clean", "slide", "audit-l1"}
    assert start["training loss"].sort_values().index[[0, -1]].tolist() == ["dense", "tropical"]

# %% [markdown]
# ## Tables 6 to 9: size and time
#
# `studies/epoch_times.py` counts the trainable parameters, and times a few batches of each model on a quiet
# machine, taking turns. We scale the median to a whole epoch. The paper's times come from several mixes of
# GPUs and CPUs, so compare only the ratios to the plain dense model. Its adversarial training takes four
# times our steps, and its MMR ran without the GPUs that its plain MNIST models had. So few batches leave
# our ratios uncertain by about a fifth; the [benchmarks](21_benchmarks.py) time a whole epoch.

# %% tags=["hide-input"]
timing = experiments.epoch_times()
costs = pd.DataFrame(timing.figures["rows"]).set_index(["data", "backbone", "model"])
costs = costs.assign(parameters_paper=paper["parameters"], epoch=paper["seconds"] / paper["epochs"])
assert np.array_equal(*costs[["parameters", "parameters_paper"]].dropna().to_numpy(int).T)

relative = costs[["seconds", "epoch"]].div(costs[["seconds", "epoch"]].xs("dense", level="model"))
costs = costs[["parameters", "seconds"]].join(relative.add_suffix("_relative"))
costs.columns = ["parameters", "seconds an epoch", "times dense", "the paper's, times dense"]
print(f"Measured on {timing.hardware['cores']} cores of an {timing.hardware['processor']}.")
formats = dict(zip(costs, ["{:,}", "{:,.0f}", "{:.2f}", "{:.2f}"], strict=True))
costs = costs.rename(index=experiments.NAMES)
costs.style.format(formats, na_rep="").set_table_attributes('class="dataframe results"')

# %% [markdown]
# Every parameter count equals the one in the paper's Table 6.
#
# ## Check a cell yourself
#
# The MNIST models are kept with the records, and a record holds the outcome for each image. The audit's
# verdict on an image does not depend on the other images, so we can repeat a part of a cell.

# %%
(cell,) = experiments.results("cpu", data="mnist", model="tropical", epochs=20, seed=0, attack="audit-linf")
model, sample = models.load(experiments.model_path("tropical")), data.load("mnist-sample")
again = attacks.audit(model, sample.x_test[:100], sample.y_test[:100], eps=0.1)
agree = int((again.success == cell["success"][:100]).sum())
assert agree >= 98  # another processor rounds differently
print(f"The record and this run agree on {agree} of the first 100 images.")

# %% [markdown]
# [The next chapter](14_claims.py) asks which of the paper's claims these figures support.
