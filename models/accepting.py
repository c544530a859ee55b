"""Call a category's new value right, without training again."""

from collections.abc import Mapping, Sequence

from dqwatch.models import store
from dqwatch.models.errors import InputError
from dqwatch.models.model import TrainedModel
from dqwatch.models.recipe import Role


def accept(model: TrainedModel, values: Mapping[str, Sequence[str]]) -> TrainedModel:
    """A model that does not judge the cells with these values, by column. The rest of their records it still does."""
    for name in values:
        if name not in model.names:
            raise InputError(f"{name!r} is no column of the model")
        if (role := model.by_name[name].role) is not Role.CATEGORY:
            raise InputError(f"{name} has the role {role}, and only a category has values to accept: refresh the model")
    return store.with_columns(model, lambda column: column.accepting(values.get(column.name, ())))
