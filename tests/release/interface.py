"""The public interface as plain data.

``interface.json`` is this script's output in a checkout of release 8fe104e. Never write it again
from later code.
"""

import inspect
import json
import re
from importlib import import_module
from pathlib import Path

import click

from repro.cli.main import cli


def parameters(function):
    """Each as "name kind" or "name kind=default"."""
    return [
        f"{each.name} {each.kind.name}" + f"={each.default!r}" * (each.default is not each.empty)
        for each in inspect.signature(function).parameters.values()
    ]


def public():
    modules = map(import_module, ("repro", "repro.ops", "repro.baselines"))
    return {
        f"{each.__name__}:{name}": getattr(each, name) for each in modules for name in each.__all__
    }


def signatures():
    """Public functions and classes, and the classes' methods other than scikit-learn's own."""
    found = {}
    for name, value in public().items():
        found[name] = parameters(value)
        for method, function in inspect.getmembers(value, inspect.isfunction):
            if method[0] != "_" and function.__module__.startswith("repro"):
                found[f"{name}.{method}"] = parameters(function)
    return found


def attributes():
    """The fitted attributes that each class documents."""
    found = {}
    for name, value in public().items():
        heads = re.findall(r"^(\w[\w, ]*_) : ", inspect.getdoc(value), re.M)
        if heads:
            found[name] = ", ".join(heads).split(", ")
    return found


def commands(command=cli, path="repro"):
    """For each command, its arguments in order and its options under each of their spellings."""
    arguments, options = [], {}
    for parameter in command.params:
        info = parameter.to_info_dict()
        entry = {key: info.get(key) for key in ("required", "nargs", "multiple", "is_flag")}
        entry |= {"default": info["default"] or None}
        entry |= {key: info["type"].get(key) for key in ("choices", "min", "max")}
        entry = {key: value for key, value in entry.items() if value is not None}
        if isinstance(parameter, click.Argument):
            arguments.append(entry)
        else:
            options |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], entry)
    found = {path: {"arguments": arguments, "options": options}}
    for name, child in getattr(command, "commands", {}).items():
        found |= commands(child, f"{path} {name}")
    return found


if __name__ == "__main__":
    makefile = Path("Makefile").read_text()
    targets = re.search(r"\.PHONY: (.*)", makefile)[1]
    targets = targets.replace("$(TABLES)", re.search(r"TABLES := (.*)", makefile)[1])
    interface = {"signatures": signatures(), "attributes": attributes(), "commands": commands()}
    print(json.dumps(interface | {"targets": targets.split()}, indent=1))
