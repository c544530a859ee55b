"""Say what a model's parts have learned and what its history lacked, in lines for a person."""

from collections.abc import Sequence

from dqwatch.models.history.faults import History
from dqwatch.models.methods.description import section
from dqwatch.models.methods.rules_only import RulesOnly
from dqwatch.models.records.part import Part
from dqwatch.models.structure.layout import RECORDS
from dqwatch.models.structure.record_types import UNKNOWN_TYPE, RecordTypes

_SHOWN_PARTS = 6  # set by hand, to fit a screen or two


def describe_history(history: History, whole: bool) -> list[str]:
    """The outages and stray errors that training left out, each with its field and time."""
    return [
        *section("Past outages, which training left out:", [*map(str, history.outages)], whole=True),
        *section("Stray errors, which training left out:", [*map(str, history.strays)], whole),
    ]


def describe_parts(parts: Sequence[Part], types: RecordTypes | None, whole: bool) -> list[str]:
    """Each part under a heading of its own, unless there is only one."""
    if len(parts) == 1:
        return parts[0].method.describe(whole)
    lines = []
    if types:
        told = f"their {types.field}" if types.field else "the fields that they have"
        lines.append(f"The records are of {len(types.names):,} types, told apart by {told}.")
    judged = [part for part in parts if part.record_type != UNKNOWN_TYPE and part.columns]
    with_networks = [part for part in judged if not isinstance(part.method, RulesOnly)]
    shown = judged if whole else with_networks[:_SHOWN_PARTS]
    for part in shown:
        alone = ", judged by rules alone" * isinstance(part.method, RulesOnly)
        required = [one.name for one in (*part.columns, *part.containers) if one.required and not one.borrowed]
        lines.append(f"{_title(part, types)}{alone}:")
        lines += [f"  Required: {', '.join(required)}"] if whole and required else []
        lines += [f"  {line}" for line in part.method.describe(whole)]
    if not whole and len(shown) < len(judged):
        few = len(judged) - len(with_networks)
        lines.append(f"`dqwatch inspect` shows {len(judged) - len(shown)} more parts; {few} are judged by rules alone.")
    return lines


def _title(part: Part, types: RecordTypes | None) -> str:
    if part.level != RECORDS:
        return f"The items of {part.level.removesuffix('[]')}"
    return f"Records {types.describe(part.record_type)}" if types and part.record_type is not None else "The records"
