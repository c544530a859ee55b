import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

from dqwatch.models import store, training
from dqwatch.models.atomic import replacing
from dqwatch.models.errors import InputError
from dqwatch.models.features.codebook import number_codebook
from tests.helpers import some_orders, table_of


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


DAMAGE = {
    "empty": lambda content: b"",
    "cut off": lambda content: content[:-100],
    "a weight": lambda content: flipped(content, len(content) - 5000),
    "a category": lambda content: content.replace(b"notebook", b"notebool"),
    "other file": lambda content: b"a,b\n1,2\n" * 10,
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_refused(model_path, tmp_path, damage):
    (tmp_path / "model").write_bytes(damage(model_path.read_bytes()))
    with pytest.raises(InputError, match="is damaged"):
        store.load(tmp_path / "model")


def test_a_newer_format_is_named(model_path, tmp_path):
    (tmp_path / "model").write_bytes(
        model_path.read_bytes().replace(b'\\"format\\":%d' % store.FORMAT, b'\\"format\\":9')
    )
    with pytest.raises(InputError, match=f"format 9, and this dqwatch reads up to {store.FORMAT}"):
        store.load(tmp_path / "model")


def test_loading_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    (tmp_path / "pickled").write_bytes(pickle.dumps(Trap()))
    torch.save(Trap(), tmp_path / "torch")
    for name in ("pickled", "torch"):
        with pytest.raises(InputError):
            store.load(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_the_file_keeps_no_identifiers_text_or_one_off_values():
    records = [order | {"note": f"ring bell {at} twice"} for at, order in enumerate(some_orders(300))]
    records[7] |= {"product": "unique-thing", "unit_price": 98765.43}
    table = table_of(records)
    model = training.train(training.draft(table))
    content = store.serialise(model)
    assert b"notebook" in content
    assert not any(secret in content for secret in (b"ord-11", b"ring bell", b"unique-thing", b"98765.4"))
    assert not any(98765.43 in array for array in model.parts[0].method.arrays().values())


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "model").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "model") as scratch:
        scratch.write_text("half")
        raise ZeroDivisionError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_columns_only_value_is_kept_only_if_it_repeats():
    assert number_codebook(np.array([98765.43, np.nan])).knots.tolist() == [0]
    assert number_codebook(np.array([7.5, 7.5])).knots.tolist() == [7.5]
