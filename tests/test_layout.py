"""What import-linter cannot hold of the layout."""

import ast
from collections import Counter

from tests.helpers import ROOT

MODULES = [path for folder in ("models", "monitor") for path in (ROOT / folder).rglob("*.py")]


def test_no_folder_has_more_than_a_dozen_modules():
    sizes = Counter(path.parent.relative_to(ROOT) for path in MODULES if path.name != "__init__.py")
    assert max(sizes.values()) <= 12, sizes.most_common(3)


def test_no_two_public_classes_share_a_name():
    statements = (statement for path in MODULES for statement in ast.parse(path.read_text()).body)
    names = Counter(one.name for one in statements if isinstance(one, ast.ClassDef) and not one.name.startswith("_"))
    assert max(names.values()) == 1, names.most_common(3)
