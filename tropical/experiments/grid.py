"""The paper's experiments as a grid: which models are trained, and how each is attacked."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Iterator
from typing import Any

PROFILES = ("quick", "cpu", "paper")
ATTACKS = (
    "clean",
    "slide",
    "pgd-l2",
    "carlini-wagner",
    "pgd-linf",
    "spsa",
    "audit-linf",
    "audit-l2",
    "audit-l1",
)
_MODELS = ("dense", "maxout", "tropical", "dense-at", "maxout-at", "tropical-at", "mmr")
#: How tables and figures write a data set, a backbone or a model.
NAMES = {
    "mnist": "MNIST",
    "mnist-sample": "MNIST sample",
    "svhn": "SVHN",
    "cifar10": "CIFAR-10",
    "cnn": "CNN",
    "resnet50": "ResNet50",
    **{model: model.replace("-at", " + AT").replace("mmr", "MMR") for model in _MODELS},
}


def _key(settings: dict[str, Any]) -> str:
    """A hash of the settings that are set, so that a new optional one renames no record."""
    given = {name: value for name, value in settings.items() if value is not None}
    return hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()[:10]


@dataclasses.dataclass(frozen=True)
class Run:
    """One training.

    ``images=None`` takes all images, and ``steps`` is for adversarial training. ``warm_up`` epochs of plain
    training come first. With ``strengths``, MMR uses that multiple of MNIST's λ which does best on a
    validation split after a short trial.
    """

    data: str
    model: str
    epochs: int
    backbone: str = "cnn"
    seed: int = 0
    images: int | None = None
    steps: int | None = None
    strengths: tuple[float, ...] | None = None
    warm_up: int | None = None

    @property
    def eps(self) -> float:
        """The paper's ℓ∞ budget for this data set."""
        return 0.1 if self.data.startswith("mnist") else 4 / 255

    @property
    def name(self) -> str:
        """A file name that changes with every setting."""
        readable = f"{self.data}-{self.backbone}-{self.model}-epochs{self.epochs}-seed{self.seed}"
        return f"{readable}-{_key(vars(self))}"


@dataclasses.dataclass(frozen=True)
class Cell:
    """One attack on one model. Shard i holds the next ``shard_size`` test images, and has seed i."""

    run: Run
    attack: str
    images: int
    shard_size: int
    options: dict[str, Any] = dataclasses.field(default_factory=dict, hash=False)

    @property
    def name(self) -> str:
        return f"{self.run.name}-{self.attack}-{_key(vars(self) | {'run': None})}"

    @property
    def shards(self) -> range:
        return range(math.ceil(self.images / self.shard_size))


def _options(run: Run, attack: str, quick: bool) -> dict[str, Any]:
    """The paper's settings, for pixels in [0, 1]."""
    root = math.sqrt(784 if run.data.startswith("mnist") else 3072)
    eps = {"linf": run.eps, "l2": run.eps * root, "l1": 2 * run.eps * root}
    kind, _, norm = attack.partition("-")
    if kind == "audit":
        return {"norm": norm, "eps": eps[norm], "effort": 0 if quick else 1}
    steps, longer = (20, 5) if quick else (100, 1)
    if kind == "pgd":
        size = 0.005 * longer * (root if norm == "l2" else 1)
        return {"norm": norm, "eps": eps[norm], "steps": steps, "step_size": size}
    if kind == "slide":
        return {"eps": eps["l1"], "steps": steps, "step_size": 0.5 * longer}
    if kind == "spsa":
        # The paper's 128 samples are CleverHans', which counts the two probes of a sample separately.
        samples = 16 if quick else 64
        return {"eps": run.eps, "steps": steps, "samples": samples, "learning_rate": 0.005 * longer}
    if kind == "carlini":
        return {"steps": 100, "search_steps": 2} if quick else {"steps": 1000, "search_steps": 10}
    return {}


def _runs(profile: str) -> Iterator[Run]:
    if profile == "quick":
        for model in _MODELS:
            robust = model.endswith("-at")
            images = 256 if model == "mmr" else 3000 if robust else None
            yield Run("mnist-sample", model, 2, images=images, steps=2 if robust else None)
        return
    paper = profile == "paper"
    for data in ("mnist", "svhn", "cifar10"):
        backbone = "resnet50" if paper and data == "cifar10" else "cnn"
        for model in _MODELS[:6]:
            robust = model.endswith("-at")
            epochs, steps = (100, 40) if paper else (8 if robust else 20, 10)
            yield Run(data, model, epochs, backbone, steps=steps if robust else None)
        if data == "mnist":
            yield Run(data, "mmr", 100 if paper else 5)
        elif data == "svhn":
            epochs, images = (15, None) if paper else (5, 10_000)
            yield Run(data, "mmr", epochs, images=images, strengths=(1.0, 0.3, 0.1), warm_up=5)
        if paper:
            continue
        if data == "cifar10":
            yield from (Run(data, model, 5, "resnet50") for model in _MODELS[:3])
        else:
            yield from (Run(data, model, 20, seed=seed) for seed in (1, 2) for model in ("dense", "tropical"))
        if data == "mnist":
            yield from (Run(data, model, 100) for model in ("dense", "tropical"))


def _images(profile: str, run: Run, slow: bool) -> int:
    if profile == "paper":
        return 26_032 if run.data == "svhn" else 10_000
    if profile == "quick":
        return 10 if slow else 50
    if run.backbone == "resnet50":
        return 50 if slow else 200
    return 200 if slow else 1000


def cells(profile: str = "cpu", **only: Any) -> list[Cell]:
    """A profile's cells, in the order in which they run.

    ``data``, ``model``, ``backbone``, ``epochs``, ``seed`` and ``attack`` each take the value or values to
    keep.
    """
    if profile not in PROFILES:
        raise ValueError(f"unknown profile {profile!r}; choose from {', '.join(PROFILES)}")
    found = []
    for run in _runs(profile):
        for attack in ATTACKS:
            slow = attack in ("carlini-wagner", "spsa")
            if slow and run.seed:  # the further seeds serve the paired comparison, which needs 1,000 images
                continue
            options, shard_size = _options(run, attack, profile == "quick"), 50 if slow else 500
            if profile == "paper" and run.backbone == "cnn" and options:  # small batches leave a GPU idle
                options, shard_size = options | {"batch_size": 4096}, 1000
            found.append(Cell(run, attack, _images(profile, run, slow), shard_size, options))
    for field, wanted in only.items():
        values = [cell.attack if field == "attack" else getattr(cell.run, field) for cell in found]
        wanted = list(wanted) if isinstance(wanted, list | tuple) else [wanted]
        if unknown := [value for value in wanted if value not in values]:
            choices = ", ".join(map(str, dict.fromkeys(values)))
            raise ValueError(f"this part of {profile} has no {field} {unknown[0]!r}; choose from {choices}")
        found = [cell for cell, value in zip(found, values, strict=True) if value in wanted]
    return found
