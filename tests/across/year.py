"""Train on the first weeks of the simulated year, and watch the rest."""

from dqwatch.models import training
from dqwatch.models.recipe import Recipe
from dqwatch.monitor.formats.batch import Batch
from dqwatch.monitor.offline.sampling import gather
from tests.across.traffic import DAYS
from tests.across.watching import Watched

TRAINING_DAYS = 14
_RECIPE = Recipe(key_field="device", time_field="time")


def train_on(traffic):
    sample = gather([Batch(traffic.days(0, TRAINING_DAYS))], recipe=_RECIPE)
    return training.train(training.draft(sample.table, _RECIPE, None, sample.timeline, sample.source))


def watch(model, traffic):
    return Watched(model, (traffic.days(day, min(day + 5, DAYS)) for day in range(TRAINING_DAYS, DAYS, 5)))
