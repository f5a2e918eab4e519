"""Sphinx's settings. Pages link to files, as a repository host needs; ``relink`` adapts that."""

import inspect
import os
import re
import shutil
from importlib import import_module
from pathlib import Path

from myst_parser.mdit_to_docutils.base import default_slugify

import repro

DOCS = Path(__file__).resolve().parent
REPORT = DOCS.parent / "figures" / "full"
INCLUDED = {DOCS.parent / "README.md": "index.md", REPORT / "README.md": "report.md"}
PUBLIC = "repro", "repro.baselines", "repro.ops"

project = html_title = "orthokern"
release = repro.__version__
extensions = [
    *("myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"),
    "matplotlib.sphinxext.plot_directive",
]
exclude_patterns = ["_build"]
templates_path = ["_theme"]
default_role = "literal"
smartquotes = False  # they would turn --flag into a dash
myst_heading_anchors = 4
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
autosummary_generate = False
toc_object_entries_show_parents = "hide"
numpydoc_show_class_members = False
plot_include_source = True
plot_formats = [("png", 130)]
plot_html_show_formats = plot_html_show_source_link = False

html_theme = "pydata_sphinx_theme"
html_static_path = ["_theme/static"]
html_css_files = ["manual.css"]
html_show_sourcelink = html_show_copyright = False
html_sidebars = {"**": ["contents.html"]}
html_theme_options = {"navbar_center": [], "footer_start": [], "footer_end": []}


def relink(text, folder):
    """Make a page's links relative to docs/, and point those to included files at their pages."""

    def moved(link):
        path, anchor = (folder / link[1]).resolve(), link[2]
        if path.parent == REPORT and path.suffix == ".md" and path not in INCLUDED:
            title = path.read_text("utf-8").partition("\n")[0].lstrip("# ")
            return f"](report.md#{default_slugify(title)})"
        return f"]({INCLUDED.get(path) or Path(os.path.relpath(path, DOCS)).as_posix()}{anchor})"

    return re.sub(r"\]\((?!\w+:)([^)#\s]+)([^)\s]*)\)", moved, text)


def on_source(app, name, content):
    content[0] = relink(content[0], DOCS)


def on_include(app, path, name, content):
    content[0] = relink(content[0], (DOCS / path).parent)


def on_docstring(app, what, name, value, options, lines):
    for number, line in enumerate(lines):
        # In a type such as "shape (n, n_components_)", reST would take the underscore for a link.
        if field := re.match(r"(\s*\*\*.*\*\* : )([^`]*)$", line):
            line = field[1] + re.sub(r"_\b", r"\\_", field[2])
        lines[number] = re.sub(r"`*\bdocs/([\w-]+)\.md`*", r":doc:`/\1`", line)


def entry(name, value):
    """A public name's page. It leaves out the methods that scikit-learn documents."""
    if not inspect.isclass(value):
        return f".. autofunction:: {name}\n"
    methods = [
        method
        for method, function in inspect.getmembers(value, inspect.isfunction)
        if method[0] != "_" and function.__module__.startswith("repro")
    ]
    return f".. autoclass:: {name}\n\n" + "".join(f"   .. automethod:: {m}\n" for m in methods)


def write_reference(app):
    """A page for each name in an ``__all__``, so that a new name needs no entry here."""
    folder, index = DOCS / "reference", "API reference\n=============\n"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for module in map(import_module, PUBLIC):
        home = module.__name__
        current = f".. currentmodule:: {home}\n"
        index += f"\n{home}\n{'-' * len(home)}\n\n{current}\n"
        index += ".. autosummary::\n   :toctree:\n   :nosignatures:\n\n"
        for name in module.__all__:
            index += f"   {name}\n"
            title = f"{home}.{name}".removeprefix("repro.")
            page = f"{title}\n{'=' * len(title)}\n\n{current}\n{entry(name, getattr(module, name))}"
            (folder / f"{home}.{name}.rst").write_text(page, "utf-8")
    (folder / "index.rst").write_text(index, "utf-8")


def setup(app):
    app.connect("builder-inited", write_reference)
    app.connect("autodoc-process-docstring", on_docstring, priority=900)  # after numpydoc
    app.connect("source-read", on_source)
    app.connect("include-read", on_include)
