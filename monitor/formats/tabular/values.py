"""Repair records that are held as Python's values, as the nested cells of tables are."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dqwatch.models.data.paths import Step
from dqwatch.models.data.repairs import Repair, withdraw
from dqwatch.monitor.formats.embedded import edited_string


def repaired_values(
    repairs: Sequence[Repair], make: Callable[[dict[str, Any], Repair], None]
) -> tuple[dict[str, Any], list[Repair]]:
    """One record's new cells by field, and the repairs that are in them.

    `make` adds one repair to the new cells, or raises ValueError where the record cannot hold it.
    """
    cells: dict[str, Any] = {}
    refused = []
    for repair in repairs:
        try:
            make(cells, repair)
        except ValueError:
            refused.append(repair)
    return repaired_values(withdraw(repairs, refused), make) if refused else (cells, [*repairs])


def with_repair(
    container: Any, repair: Repair, convert: Callable[[object], object], steps: tuple[Step, ...] | None = None
) -> Any:
    """A copy of a container with one repair made, at `steps` or else at those of the repair's own path.

    `convert` takes the old value and gives the new. Raises ValueError where the container has no such place.
    """
    steps = repair.path.steps if steps is None else steps
    if not steps:
        return convert(container)
    if isinstance(container, str):
        return edited_string(container, steps, repair)
    step = steps[0]
    if isinstance(container, dict) and isinstance(step, str):
        key = step if step in container else next((key for key in container if str(key) == step), step)
        return container | {key: with_repair(container.get(key), repair, convert, steps[1:])}
    if isinstance(container, list | tuple | np.ndarray) and isinstance(step, int) and step < len(container):
        items = [*container]
        items[step] = with_repair(items[step], repair, convert, steps[1:])
        return _like(container, items)
    raise ValueError("the record has no such value")


def _like(original: Any, items: list[Any]) -> Any:
    if not isinstance(original, np.ndarray):
        return type(original)(items)
    copy = original.copy()
    for at, item in enumerate(items):
        if item is None and original.dtype != object:
            raise ValueError("the array cannot hold null")
        copy[at] = item
    if original.dtype.kind in "iu" and copy.tolist() != items:
        raise ValueError("the array holds whole numbers")
    return copy
