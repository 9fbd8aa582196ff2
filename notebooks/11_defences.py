# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Defences
#
# A tropical head changes the last layer and leaves training alone. The two defences that {cite:t}`pasque2024`
# compares it with do the opposite: they keep the network and change what it minimises. *Adversarial training*
# learns from attacked images. *MMR-Universal* pushes the network's kinks away from the data. What does each
# of them move? And what does adversarial training do to a tropical boundary, which the paper leaves open?

# %%
from pathlib import Path

import keras
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from tropical import attacks, certificates, data, experiments, geometry, models, plots, records, training

plots.use_style()
results = Path("../book/results")
mnist = data.load("mnist-sample")

# %% [markdown]
# ## Adversarial training
#
# To be robust within a budget $\varepsilon$, a network should have a small loss at the *worst* point near
# each image:
#
# $$\min_\theta \frac1n \sum_i \max_{\|\delta\|_\infty \le \varepsilon} \ell(f_\theta(x_i + \delta), y_i).$$
#
# The maximum is out of reach, so adversarial training puts [PGD](09_attacks.py) in its place: attack the
# batch, then take an ordinary step on the result. Here is a network with 64 hidden units, trained for four
# epochs on the bundled sample, without and with five steps of attack.


# %%
def shallow():
    keras.utils.set_random_seed(0)
    stack = [keras.layers.Flatten(), keras.layers.Dense(64, "relu"), keras.layers.Dense(10)]
    return keras.Sequential([keras.Input((28, 28, 1)), *stack])


x, y, rows = mnist.x_test[:300], mnist.y_test[:300], {}
for name, objective in ("plain", None), ("adversarial", training.Adversarial(eps=0.1, steps=5)):
    model = shallow()
    training.train(model, mnist.x_train, mnist.y_train, objective=objective, epochs=4, learning_rate=3e-3)
    broken = attacks.audit(model, x, y, eps=0.1).success
    rows[name] = {"clean": training.accuracy(model, x, y), "audited at ε = 0.1": 1 - broken.mean()}
accuracies = pd.DataFrame(rows).T
assert accuracies.iloc[0, 1] < 0.1 and accuracies.iloc[1, 1] > 0.45
accuracies.map("{:.1%}".format)

# %% [markdown]
# The audit breaks almost every image of the plain network, and only about half of the other's. The price is
# five more gradients a step. The method has a weak spot: PGD finds a point that is *at most* as bad as the
# worst one, so the network may lower its loss by becoming robust, or by becoming hard to attack. A tropical
# head, whose gradient [vanishes on whole regions](07_gradients.py), has an easy way to do the second.
#
# ## What it does to a tropical boundary
#
# Write $g$ for the backbone, and $r^*$ for the [exact distance](07_gradients.py) from the features $g(x)$ to
# the head's decision boundary.
#
# ```{prf:proposition} Room against movement
# :label: defences-1
# :nonumber:
# If $d(g(x + \delta), g(x)) < r^*$, then $x + \delta$ has the class of $x$.
# ```
#
# That is just the definition of $r^*$, but it splits the question in two. Training can help by giving the
# features more *room*, or by making the attacker's *movement* of them smaller. We measure both on the paper's
# CNN, trained on all of MNIST in the two ways. Movement is the tropical distance that the features travel
# under 20 steps of PGD at $\varepsilon = 0.1$. Since a network can scale all its features, lengths are in
# units of the median distance between two of its prototypes. The table gives medians over 300 test images,
# and then two shares of them.


# %%
def boundary(model):
    """For each correctly classified image: its room, its movement, and whether its gradient is zero."""
    head, backbone = model.layers[-1], models.features(model)
    prototypes, bias = head.prototypes, head.get_weights()[1]
    moved = attacks.pgd(model, x, y, eps=0.1, steps=20).adversarial
    before, after = np.split(backbone.predict(np.concatenate([x, moved]), 100, verbose=0), 2)
    own, runner_up = geometry.scores(before, prototypes, bias).argsort(axis=1)[:, :2].T
    unit = np.median(geometry.pairwise_distances(prototypes, prototypes)[np.triu_indices(10, 1)])
    columns = {
        "prototype spacing": unit,
        "size of the features": np.ptp(before, axis=1) / unit,
        "room": geometry.robust_radius(before, prototypes, bias) / unit,
        "movement": geometry.distance(before, after) / unit,
        "zero gradient": geometry.is_flat(before, prototypes[own], prototypes[runner_up], active=before > 0),
    }
    return pd.DataFrame(columns)[own == y]


robust = results / "models/mnist-tropical-at.keras"
cnns = {"plain": models.load(experiments.model_path("tropical")), "adversarial": models.load(robust)}
runs = {
    "plain": experiments.training_record("tropical"),
    "adversarial": records.read(robust.with_suffix(".json")),
}
measured = {name: boundary(model) for name, model in cnns.items()}
summary = pd.DataFrame({name: frame.median() for name, frame in measured.items()})
for name, frame in measured.items():
    summary.loc["zero gradient", name] = frame["zero gradient"].mean()
    summary.loc["room exceeds movement", name] = (frame.room > frame.movement).mean()
    settings = runs[name].settings
    print(f"{name}: {settings['epochs']} epochs, seed {settings['seed']}")
summary.round(2)

# %%
for name, frame in measured.items():
    plt.loglog(frame.movement, frame.room, ".", markersize=4, alpha=0.7, label=name)
plt.axline((0.1, 0.1), (1, 1), color="black", linewidth=1)
plt.gca().set(xlabel="movement of the features under PGD", ylabel="room $r^*$")
plt.legend(markerscale=2)
plt.show()

# %% [markdown]
# A point above the diagonal has more room than this attack can use. Adversarial training does *not* push the
# boundary away: the room shrinks. It calms the backbone, whose features move less than a third as far as
# before.
#
# It also moves the features out of the flat regions. They shrink relative to the prototypes, so fewer than
# half as many images have a zero gradient. The network did not take the easy way out.
#
# That bears on a puzzle in the paper, where adversarial training seemed to make a tropical CNN *less* robust,
# and much like a dense one. Against a gradient attack, it gives up some of the masking that flattered the
# plain network. Against the audit it is [far more robust](12_proofs.py), not less. One caution: this is one
# seed, and the plain network trained for longer, which lets its features grow too.

# %% tags=["hide-cell"]
change = summary.adversarial / summary.plain
assert change["room"] < 1 and change["movement"] < 1 / 3
assert change["size of the features"] < 1 and change["zero gradient"] < 1 / 2

# %% [markdown]
# ## MMR-Universal
#
# A ReLU network is affine on each of many polyhedra, its *linear regions*. Inside the region of $x$, every
# hidden unit's pre-activation, and every gap $f_y - f_c$ between two logits, is an affine function $z$ with
# some gradient $v$. By Hölder's inequality, it reaches zero at distance
#
# $$\frac{|z(x)|}{\|v\|_q} \ \text{ in } \ell_p, \qquad \frac1p + \frac1q = 1.$$
#
# Until the first of these hyperplanes is reached, nothing switches and the class stays the same. The
# regulariser of {cite:t}`croce2019` charges $\max(0, 1 - t / \gamma_p)$ for a hyperplane at
# distance $t$, averaged over the nearest hidden units and over the rival classes. It does so for $p = 1$ and
# $p = \infty$ only, and is called universal because those two take care of the rest.
#
# ```{prf:theorem} Two norms give all norms
# :label: defences-2
# :nonumber:
# Let every hyperplane be at least $\rho_1$ away in $\ell_1$ and $\rho_\infty$ away in $\ell_\infty$. Put
# $t = \rho_1 / \rho_\infty$ and $\alpha = t - \lfloor t \rfloor$. Then the class is constant within $\ell_p$
# distance
#
# $$\frac{\rho_1}{\big(\lfloor t \rfloor + \alpha^q\big)^{1/q}}.$$
# ```
#
# *Proof.* Write a hyperplane as $v \cdot \delta = \rho_1$. The two conditions say that $\|v\|_\infty \le 1$
# and $\|v\|_1 \le t$. Its $\ell_p$ distance is $\rho_1 / \|v\|_q$, and the convex function $\|v\|_q$ is
# largest at a vertex of that polytope. A vertex has $\lfloor t \rfloor$ entries of size 1 and one of size
# $\alpha$. ∎
#
# Each ball alone gives less. The $\ell_2$ ball inside the $\ell_\infty$ ball has radius $\rho_\infty$, and
# the one inside the $\ell_1$ ball has radius $\rho_1 / 28$ for an MNIST image. With the margins that MMR aims
# for:

# %%
aim = certificates.LinearRegion(l1=np.array([1.0]), linf=np.array([0.15]))
alone = max(aim.linf[0], aim.l1[0] / 28)
print(f"ℓ2 radius: {aim.radius(2)[0]:.3f} from both balls, {alone:.3f} from the better one")

# %% [markdown]
# `python studies/certificates_mmr.py` trains the shallow network on all of MNIST for four epochs, plainly and
# with `training.MMR()`. We compute the regions of both on 300 test images.

# %%
regions, rows = {}, {}
fig, panels = plt.subplots(1, 3, figsize=(8.4, 3), sharey=True)
for name, file in ("plain", "shallow-plain.keras"), ("MMR", "shallow-mmr.keras"):
    model = models.load(results / "certificates" / file)
    regions[name] = certificates.linear_region(model, x, y)
    rows[name] = {"clean": training.accuracy(model, x, y)}
    for norm, eps in ("l1", 1.0), ("l2", 0.3), ("linf", 0.1):
        report = attacks.audit(model, x, y, norm=norm, eps=eps)
        rows[name][f"audited, {norm} = {eps}"] = 1 - report.error
for panel, p, title in zip(panels, (1, 2, np.inf), ("1", "2", r"\infty"), strict=True):
    plots.radius_curves({name: region.radius(p) for name, region in regions.items()}, ax=panel)
    panel.set_title(rf"Proved by the region, $\ell_{title}$")
    panel.label_outer()
gain = np.median(regions["MMR"].radius(2)) / np.median(regions["plain"].radius(2))
print(f"MMR multiplies the median proved ℓ2 radius by {gain:.1f}")
accuracies = pd.DataFrame(rows).T
assert gain > 20 and np.sign(accuracies.diff().iloc[1]).tolist() == [-1, -1, -1, 1]
accuracies.map("{:.1%}".format)

# %% [markdown]
# The plain network's regions are specks. MMR's are tens of times wider, even in $\ell_2$, which it never saw.
# The table shows the price. These weights, which Croce and Hein chose for a larger network, cost the small
# one several points of clean accuracy. That buys a great deal in $\ell_\infty$. At the small $\ell_1$ and
# $\ell_2$ budgets, where the plain network was hardly in danger, it is a net loss.
#
# As a check on the theorem, the audit should fail just inside the proved radius.

# %%
radii = regions["MMR"].radius(2)
eps = np.median(radii)
inside = radii > eps
assert not attacks.audit(model, x[inside], y[inside], norm="l2", eps=eps, prove=False).success.any()
print(f"none of the {inside.sum()} images proved at ℓ2 distance {eps:.3f} is broken")

# %% [markdown]
# ### Making it affordable
#
# MMR needs the gradient $v$ of *every* unit, for every image, and then differentiates through all of them.
# The direct way pushes the identity matrix through the network, which is like running 784 images for each
# real one. But a convolutional unit sees only its receptive field: $3 \times 3$, $8 \times 8$ and
# $18 \times 18$ pixels in the paper's CNN. And a closed ReLU, or the loser of a pooling, passes nothing on.
# On a CPU, `training.MMR` pushes three columns of the identity at a time through just the units that they
# reach, and gets the same value and gradient.

# %%
(step,) = records.read(results / "benchmarks/certificates-mmr.json").figures["rows"]
print(f"a batch of 128: {step['ours_seconds']:.1f} s and {step['our peak, GB']:.1f} GB", end=", ")
print(f"{step['ratio']:.0f} times faster than with dense Jacobians")

# %% [markdown]
# ## Where it breaks
#
# Max pooling has kinks too: a region ends where two units in a window swap places. The regulariser does not
# see these hyperplanes, but a certificate must. On MNIST's flat background, neighbouring units have the same
# value and different gradients, so the image lies *on* such a hyperplane, whatever the training.

# %%
pooled = models.load(experiments.model_path("dense"))
radii = certificates.linear_region(pooled, x[:3], y[:3]).radius(2)
assert not radii.any()
print("ℓ2 radii from the linear region, for the paper's CNN:", radii)

# %% [markdown]
# So on the paper's CNN, MMR is a regulariser and proves nothing. Even without pooling the certificate is
# timid: it stops at the first kink, however little that kink matters. And it cannot be used with a tropical
# head. Where a margin is flat, $v = 0$ and the decision hyperplane is infinitely far away, so MMR would pay
# the network for hiding its gradient. The [next chapter](12_proofs.py) has a proof that crosses any number of
# kinks, for both heads.
#
# ## Exercises
#
# **1.** For a linear score $w \cdot x + b$ and a label $y = \pm 1$, solve the inner maximum of adversarial
# training exactly, ignoring the bounds on pixels. Which familiar regulariser appears?
#
# ```{admonition} Solution
# :class: dropdown
# The worst perturbation is $\delta = -\varepsilon\, y \operatorname{sign} w$, which leaves the margin
# $y (w \cdot x + b) - \varepsilon \|w\|_1$. So the loss contains an $\ell_1$ penalty, and a pixel gets weight
# only if it separates the classes by more than $\varepsilon$.
# ```
#
# **2.** Multiply the weights and the bias of one hidden unit by 100, and divide its outgoing weights by 100.
# What happens to a weight decay penalty? To MMR's?
#
# ```{admonition} Solution
# :class: dropdown
# The network is the same function, but weight decay changes a great deal. MMR does not change at all: $z$ and
# $v$ grow by the same factor. It depends on the geometry, not on how the weights describe it.
# ```
#
# **3.** Show that $1 \le \rho_1 / \rho_\infty \le n$ for the nearest hyperplanes in $n$ dimensions. What does
# the theorem give in $\ell_2$ at the two ends?
#
# ```{admonition} Solution
# :class: dropdown
# For each hyperplane the ratio of its two distances is $\|v\|_1 / \|v\|_\infty$, which lies between $1$ and
# $n$, and the bounds carry over to the minima. At $t = 1$ the radius is $\rho_\infty$, and at $t = n$ it is
# $\rho_1 / \sqrt n$. There one ball contains the other, and nothing is gained.
# ```
