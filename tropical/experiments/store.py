"""Where the grid keeps its files, and what they say has been done."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from tropical import records
from tropical.experiments.grid import Cell, Run, cells

Folder = str | os.PathLike[str] | None


@dataclasses.dataclass(frozen=True)
class Store:
    """One profile's folder. ``work/`` holds what only an unfinished run needs."""

    root: Path

    @classmethod
    def of(cls, profile: str, folder: Folder) -> Store:
        """By default, ``book/results/grid`` in a copy of the repository, and elsewhere ``results``."""
        book = Path(__file__).resolve().parents[2] / "book" / "results"
        default = book / "grid" if book.is_dir() else Path("results")
        return cls(Path(folder or default).resolve() / profile)

    @property
    def epoch_times(self) -> Path:
        return self.root / "epoch-times.json"

    def training(self, run: Run) -> Path:
        return self.root / "training" / f"{run.name}.json"

    def model(self, run: Run) -> Path:
        """Only the MNIST models are small enough, and licensed, to be kept with the records."""
        return self.root / ("models" if run.data == "mnist" else "work") / f"{run.name}.keras"

    def checkpoint(self, run: Run) -> Path:
        return self.root / "work" / f"{run.name}.checkpoint.npz"

    def cell(self, cell: Cell) -> Path:
        return self.root / "cells" / f"{cell.name}.json"

    def shard(self, cell: Cell, index: int) -> Path:
        return self.root / "work" / f"{cell.name}-{index}.json"

    def current(self, run: Run, path: Path) -> records.Record | None:
        """The record at this path, if it was measured on the weights that the run has now."""
        if not (path.exists() and self.training(run).exists()):
            return None
        record = records.read(path)
        return record if record.weights == records.read(self.training(run)).weights else None

    def left(self, wanted: list[Cell]) -> list[Cell]:
        """The cells that have no current record."""
        return [cell for cell in wanted if not self.current(cell.run, self.cell(cell))]

    def merge(self, cell: Cell) -> bool:
        """Write a cell's record if all its shards are there, and say whether they were."""
        parts = [self.current(cell.run, self.shard(cell, index)) for index in cell.shards]
        shards = [part for part in parts if part]
        if len(shards) < len(parts):
            return False
        records.write(
            self.cell(cell),
            "cell",
            settings=dataclasses.asdict(cell),
            figures={key: [v for shard in shards for v in shard.figures[key]] for key in shards[0].figures}
            | {
                "measured_on": list(
                    {str(s.hardware | s.versions): s.hardware | s.versions for s in shards}.values()
                )
            },
            seed=cell.run.seed,
            data=records.digest(np.array([shard.data for shard in shards])),
            weights=shards[0].weights,
            seconds=sum(shard.seconds or 0 for shard in shards),
            cpu_seconds=sum(shard.cpu_seconds or 0 for shard in shards),
        )
        for index in cell.shards:
            self.shard(cell, index).unlink()
        return True


def model_path(model: str, *, profile: str = "cpu", folder: Folder = None, **only: Any) -> Path:
    """The file of a trained model, such as ``"tropical"`` or ``"dense-at"``.

    It is the profile's first model of that name that :func:`cells` selects: by default MNIST, with seed 0.
    """
    path = Store.of(profile, folder).model(cells(profile, model=model, **only)[0].run)
    if not path.exists():
        raise FileNotFoundError(f"{path} is not there; `tropical reproduce --profile {profile}` trains it")
    return path


def training_record(
    model: str, *, profile: str = "cpu", folder: Folder = None, **only: Any
) -> records.Record:
    """The record of the training that made the model at :func:`model_path`."""
    return records.read(Store.of(profile, folder).training(cells(profile, model=model, **only)[0].run))


def epoch_times() -> records.Record:
    """The book's record of each model's parameters and of the time of its epoch on a quiet machine."""
    return records.read(Store.of("cpu", None).epoch_times)


def results(profile: str = "cpu", *, folder: Folder = None, **only: Any) -> list[dict[str, Any]]:
    """One row for each cell of a profile, or of the part that :func:`cells` selects.

    A row has ``data``, ``backbone``, ``model``, ``epochs``, ``seed``, ``attack``, ``error``, ``n``, and for
    each image ``success`` and ``distance``. A cell that was not run has ``n`` 0 and ``error`` None.
    """
    store, rows = Store.of(profile, folder), []
    for cell in cells(profile, **only):
        record = store.current(cell.run, store.cell(cell))
        figures = record.figures if record else {"success": [], "distance": []}
        success, distance = np.array(figures["success"], bool), np.array(figures["distance"], float)
        row = {key: getattr(cell.run, key) for key in ("data", "backbone", "model", "epochs", "seed")}
        row |= {"attack": cell.attack, "error": float(success.mean()) if record else None, "n": len(success)}
        rows.append(row | {"success": success, "distance": distance})
    return rows
