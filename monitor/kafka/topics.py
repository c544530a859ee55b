"""The names of the watched topic and its outputs."""

from dataclasses import dataclass

from dqwatch.models.errors import InputError


@dataclass(frozen=True)
class Topics:
    source: str
    repaired: str
    quarantine: str
    alerts: str
    state: str

    @classmethod
    def named_after(cls, source: str, **given: str | None) -> "Topics":
        names = {kind: given.get(kind) or f"{source}.{kind}" for kind in ("repaired", "quarantine", "alerts", "state")}
        if len({source, *names.values()}) < 5:
            raise InputError("the watched topic and each output topic need names of their own")
        return cls(source, **names)
