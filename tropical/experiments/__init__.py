"""The first paper's grid of data sets, models, seeds and attacks: running it, and reading its records."""

from tropical.experiments.grid import ATTACKS, NAMES, PROFILES, Cell, Run, cells
from tropical.experiments.runner import run
from tropical.experiments.store import epoch_times, model_path, results, training_record

__all__ = [
    "ATTACKS",
    "NAMES",
    "PROFILES",
    "Cell",
    "Run",
    "cells",
    "epoch_times",
    "model_path",
    "results",
    "run",
    "training_record",
]
