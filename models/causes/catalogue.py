"""The one list of causes, which training, repair and `evaluate` all read."""

from dqwatch.models.causes import unforeseen
from dqwatch.models.causes.base import Cause, CellCause, KnownCause
from dqwatch.models.causes.missing import Missing
from dqwatch.models.causes.notation import Notation
from dqwatch.models.causes.scale import Scale, Sign
from dqwatch.models.causes.swap import Swap
from dqwatch.models.causes.typos import Case, Typo

# In the order in which `evaluate` shows them.
CAUSES: tuple[Cause, ...] = (
    Missing(),
    Typo(),
    Case(),
    Notation(),
    Scale(),
    Sign(),
    unforeseen.AnyFactor(),
    unforeseen.WrongDigit(),
    unforeseen.Noise(),
    unforeseen.Placeholder(),
    unforeseen.CutShort(),
    unforeseen.Garbled(),
    unforeseen.WrongZone(),
    unforeseen.AnotherRecords(),
    Swap(),
)
KNOWN_CAUSES = tuple(cause for cause in CAUSES if isinstance(cause, KnownCause))
# The first to recognise a text has it, so a cause that explains two cells is asked before those that explain one.
BY_PRECEDENCE = tuple(sorted(KNOWN_CAUSES, key=lambda cause: isinstance(cause, CellCause)))
