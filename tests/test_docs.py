"""Examples run, links lead somewhere, and everything public is documented and typed."""

import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import repro

ROOT = Path(__file__).parents[1]
PAGES = {
    page: page.read_text("utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in PAGES[page]], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"^```python\n(.*?)^```", PAGES[page], re.S | re.M):
        exec(compile(example, page.name, "exec"), names)
    assert any(getattr(value, "__module__", "").startswith("repro") for value in names.values())


def test_links_lead_to_a_file_and_a_heading():
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", text):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", PAGES[target], re.M)
                slugs = [
                    re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings
                ]
                assert anchor in slugs, (page.name, path, anchor)


def test_the_api_page_names_everything_public():
    public = [*repro.__all__, *repro.ops.__all__, *repro.baselines.__all__]
    assert [name for name in public if f"`{name}" not in PAGES[ROOT / "docs" / "api.md"]] == []


def public():
    """Every public name, and each public method that is ours and not scikit-learn's."""
    found = {}
    for module in repro, repro.ops, repro.baselines:
        for name in module.__all__:
            value = found[name] = getattr(module, name)
            for _, method in inspect.getmembers(value, inspect.isfunction):
                if method.__name__[0] != "_" and method.__module__.startswith("repro"):
                    found[method.__qualname__] = method
    return found


PUBLIC = public()


def entries(value, section):
    """The names in a numpydoc section that have a description."""
    sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(value), flags=re.M)
    text = dict(zip(sections[1::2], sections[2::2], strict=True)).get(section, "")
    heads = re.findall(r"^(\w[\w, ]*?)(?: : .*)?\n    \S", text, re.M)
    return [name for head in heads for name in head.split(", ")]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_and_result_is_documented(name):
    signature = inspect.signature(value := PUBLIC[name])
    assert entries(value, "Parameters") == [each for each in signature.parameters if each != "self"]
    if inspect.isclass(value):
        assert entries(value, "Attributes")
        derived = dict(inspect.getmembers(value, lambda each: isinstance(each, property)))
        assert set(entries(value, "Attributes")) <= {*value._state, *derived}
    elif signature.return_annotation is not None:
        assert entries(value, "Returns")


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    assert test.examples or "." in name  # a method may leave that to its class
    assert not doctest.DocTestRunner().run(test).failed


def test_a_type_checker_sees_the_real_signatures(tmp_path):
    names = [*repro.__all__, "ops.rbf_gram", "baselines.KRR"]
    program = "\n".join(["import repro", *(f"reveal_type(repro.{n})" for n in names), "repro.KDLM"])
    options = ["--no-site-packages", "--follow-imports=silent", "--config-file=", "-c", program]
    command = [sys.executable, "-m", "mypy", f"--cache-dir={tmp_path}", *options]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert output.count('Revealed type is "def (') == len(names), output
    assert 'has no attribute "KDLM"' in output


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "repro", "--help"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "| repro" in run.stderr
    assert not re.findall(r"\| +(numba|sklearn|pandas|scipy)$", run.stderr, re.M)
