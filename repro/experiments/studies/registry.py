"""Every table and figure. A target is a module, or a folder's ``study``, with two functions:

``plan(context) -> list[Study]`` lists the work without doing any, and
``render(context, outcomes) -> str`` writes its files from the results, never fits, and returns
text for the terminal. It gets one outcome for each study, in order, and some may have failed.
"""

from importlib import import_module
from types import ModuleType

TARGETS = (
    "table1",
    "table2",
    "euclidean",
    "table3",
    "table4",
    "table5",
    "table6",
    "figure1",
    "kcr",
    "theory",
    "identity",
)


def load_target(name: str) -> ModuleType:
    module = import_module(f"{__package__}.{name}")
    return import_module(f"{module.__name__}.study") if hasattr(module, "__path__") else module
