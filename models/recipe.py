"""The choices that training takes. The command line's help imports this, so it needs no heavy library."""

from enum import StrEnum

import msgspec

NO_TYPES = "none"


class Role(StrEnum):
    """What kind of thing a column holds, which decides how its cells are read and what they are checked for."""

    NUMBER = "number"
    CATEGORY = "category"
    TIME = "time"
    COUNTER = "counter"  # a number that moves on with time, so its past range says nothing
    IDENTIFIER = "identifier"
    TEXT = "text"
    IGNORE = "ignore"
    # Containers, whose values are columns of their own
    ARRAY = "array"
    TUPLE = "tuple"  # an array of fixed length, or a point
    MAP = "map"  # an object whose keys are data
    JSON = "json"  # an object that comes as text


class MethodName(StrEnum):
    """The values of `--method`: the hybrid of both papers' networks, or either as it was published."""

    DEFAULT = "default"
    DQUAG = "dquag"
    CDC = "cdc"


class GraphLayers(StrEnum):
    """The encoders that the DQuaG paper compares, each named by the layers that alternate in it."""

    GAT_GIN = "gat-gin"
    GCN = "gcn"
    GCN_GAT = "gcn-gat"
    GCN_GIN = "gcn-gin"


class GivenGraph(msgspec.Struct, frozen=True):
    """Pairs of related columns, from outside the data's own statistics."""

    source: str
    edges: tuple[tuple[str, str], ...]


class Recipe(msgspec.Struct, frozen=True):
    """The options of `train` that a model keeps. docs/commands.md describes each."""

    method: MethodName = MethodName.DEFAULT
    false_flag_rate: float = 0.01
    seed: int = 0
    graph: GivenGraph | None = None
    # Published DQuaG
    layers: GraphLayers = GraphLayers.GAT_GIN
    cell_deviations: float = 5.0
    batch_factor: float = 1.2
    # Published CDC
    confidence: float = 0.99
    # Fields that the user has named
    type_field: str | None = None  # None leaves it to training to find one; `NO_TYPES` says that there is none
    key_field: str | None = None
    time_field: str | None = None

    @property
    def strictest_rate(self) -> float:
        """The rate that the held-out rows must be enough for."""
        return 1 - self.confidence if self.method is MethodName.CDC else self.false_flag_rate
