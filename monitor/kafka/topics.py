"""The names of the watched topic and its outputs."""

from dataclasses import dataclass

from dqwatch.models.errors import InputError

_OUTPUTS = ("repaired", "quarantine", "alerts", "state", "keys")


@dataclass(frozen=True)
class Topics:
    """The topic to watch and its outputs. docs/kafka.md says what each holds."""

    source: str
    repaired: str
    quarantine: str
    alerts: str
    state: str
    keys: str = ""  # only for a model that remembers ids or keys; by default it is named after the source

    def __post_init__(self) -> None:
        object.__setattr__(self, "keys", self.keys or f"{self.source}.keys")

    @classmethod
    def named_after(cls, source: str, **given: str | None) -> "Topics":
        """Outputs such as `SOURCE.repaired`, but for those `given`. Raises `InputError` if two names are the same."""
        names = {kind: given.get(kind) or f"{source}.{kind}" for kind in _OUTPUTS}
        if len({source, *names.values()}) < 1 + len(_OUTPUTS):
            raise InputError("the watched topic and each output topic need names of their own")
        return cls(source, **names)
