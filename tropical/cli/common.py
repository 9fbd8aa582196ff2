"""Options and printing that the commands share. Nothing heavy is imported until a command runs."""

from __future__ import annotations

import importlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from tropical.data import Dataset

Model = Annotated[Path, typer.Argument(metavar="MODEL.keras", help="A saved Keras model.")]
Data = Annotated[
    str,
    typer.Option(
        help="mnist-sample, mnist, svhn, cifar10, an .npz file, or a folder with a subfolder a class."
    ),
]
Images = Annotated[
    int | None, typer.Option(min=1, help="Use only this many images, spread evenly over the set.")
]
Seed = Annotated[int, typer.Option(min=0, help="Fixes every random choice.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]


def load_framework() -> None:
    """Import Keras without the notices that TensorFlow's C++ prints before it reads its log level."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            importlib.import_module("keras")
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def subset(x: Any, y: Any, images: int | None) -> tuple[Any, Any]:
    """Evenly spaced examples, because the first few of a sorted file would all be of one class."""
    if images is None or images >= len(x):
        return x, y
    index = [i * len(x) // images for i in range(images)]
    return x[index], y[index]


def load_test_images(data: str, images: int | None) -> tuple[Dataset, Any, Any]:
    """The data set, and the test images and labels that were asked for."""
    from tropical.data import load

    dataset = load(data)
    return dataset, *subset(dataset.x_test, dataset.y_test, images)


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Print rows in aligned columns, with a blank where a row lacks a key."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    values = ([row.get(key, "") for key in columns] for row in rows)
    cells = [columns, *([f"{v:.4g}" if isinstance(v, float) else str(v) for v in line] for line in values)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        typer.echo("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_json(value: Any) -> None:
    """Print a value, which may hold NumPy arrays, as one line of JSON."""
    from tropical.records import plain

    typer.echo(json.dumps(plain(value)))
