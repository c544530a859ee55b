"""Call a category's new value right, without training again."""

from collections.abc import Mapping, Sequence

import msgspec

from dqwatch.models import store
from dqwatch.models.data.columns import Column, Role
from dqwatch.models.errors import InputError
from dqwatch.models.model import TrainedModel


def accept(model: TrainedModel, values: Mapping[str, Sequence[str]]) -> TrainedModel:
    """A model that does not judge the cells with these values, by column. The rest of their records it still does."""
    for name in values:
        if name not in model.names:
            raise InputError(f"{name!r} is no column of the model")
        if (role := model.columns[model.names.index(name)].role) is not Role.CATEGORY:
            raise InputError(f"{name} has the role {role}, and only a category has values to accept: refresh the model")
    return store.with_columns(model, [accepting(column, values.get(column.name, ())) for column in model.columns])


def accepting(column: Column, values: Sequence[str]) -> Column:
    """The column with these values added to those that it has accepted."""
    new = dict.fromkeys(value for value in (*column.accepted, *values) if value not in column.values)
    return msgspec.structs.replace(column, accepted=tuple(new))
