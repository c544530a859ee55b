"""All the forms, and the choice among them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqwatch.models.data.cells import as_texts, plain
from dqwatch.models.data.forms.addresses import AddressForm, learn_addresses, look_like_addresses
from dqwatch.models.data.forms.evidence import nearly_all_fit
from dqwatch.models.data.forms.numbers.form import NumberForm
from dqwatch.models.data.forms.numbers.learning import learn_numbers, look_like_numbers
from dqwatch.models.data.forms.stencils import LONGEST_TEXT
from dqwatch.models.data.forms.times.dates import DateForm, learn_dates, look_like_dates
from dqwatch.models.data.forms.times.durations import CLOCK, DurationForm, learn_durations, look_like_durations

__all__ = ["CLOCK", "AddressForm", "DateForm", "DurationForm", "Form", "NumberForm", "learn_form"]

Form = NumberForm | DurationForm | DateForm | AddressForm

_GLANCE = 100  # texts. Set by hand: enough that 3% of errors are 15% of them in under one column in a million
# For each kind, a quick test of a few texts, and the learner that sees them all. The first that fits is taken.
_KINDS = (
    (look_like_addresses, learn_addresses),
    (look_like_dates, learn_dates),
    (look_like_durations, learn_durations),
    (look_like_numbers, learn_numbers),
)


def learn_form(texts: pa.Array) -> Form | None:
    """The form that nearly all of a column's texts have, given in stream order and without nulls.

    None if there is none, or if the texts can be read in more than one way.
    """
    if not len(texts):
        return None
    texts = as_texts(plain(texts))
    rows = np.random.default_rng(0).choice(len(texts), min(_GLANCE, len(texts)), replace=False)
    sample = pc.utf8_slice_codeunits(texts.take(rows), 0, LONGEST_TEXT).to_pylist()
    for look_like, learn in _KINDS:
        if look_like(sample) and (form := learn(texts)) and nearly_all_fit(form.read(texts)):
            return form
    return None
