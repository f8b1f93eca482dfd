"""Write docs/api.md from the docstrings: python docs/make_api.py"""

import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path

import pymc_ising as pmi

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

Everything is used as `import pymc_ising as pmi`. This page is made from the docstrings by `python docs/make_api.py`."""
# A name goes under the first heading that has a part of its module's path.
HEADINGS = {
    "Networks of items": ("._pymc.network", "._results.centrality", "._results.edges", ".sensitivity", "._studies"),
    "Markov chains": ("markov", ".chains", ".multistate"),
    "PyMC": ("._pymc", "._diagnose"),
    "Models with known parameters": ("._models", "._simulation", "._likelihood"),
    "Learning": ("pymc_ising._learn",),
    "Plots": (".plots",),
    "scikit-learn estimators": (".estimators",),
    "Graphs, files and errors": ("",),
}
# Only their functions make these, so their arguments are no part of the API.
RESULTS = ("Fit", "Check", "Diagnosis", "LogPartition", "LogLikelihoods", "Error", "Warning")
SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)


def public_names():
    yield from ((name, getattr(pmi, name)) for name in pmi.__all__)
    yield from ((f"plots.{name}", getattr(pmi.plots, name)) for name in pmi.plots.__all__)
    yield from ((f"estimators.{name}", getattr(pmi.estimators, name)) for name in pmi.estimators.__all__)


def markdown(text):
    text = re.sub(
        r"^\.\. math::\s*(.+(?:\n +.+)*)", lambda found: f"$${' '.join(found[1].split())}$$", text, flags=re.M
    )
    text = re.sub(r":math:`(.+?)`", r"$\1$", text, flags=re.DOTALL)
    return re.sub(r":(class|func|meth):(?=`)", "", text).replace("``", "`")


def entries(text, section):
    """A section of a NumPy docstring, whose unindented lines name what the indented ones describe."""
    if section not in ("Parameters", "Attributes") and "\n    " not in text:
        return markdown(text.strip())
    bullets = []
    for entry in re.split(r"\n(?=\S)", text.strip()):
        names, _, description = entry.partition("\n")
        label = ", ".join(f"`{name}`" for name in names.split(" : ")[0].split(", "))
        description = textwrap.indent(markdown(textwrap.dedent(description)), "  ").strip()
        bullets.append(f"- {label}: {description}" if description else f"- {label}")
    return "\n".join(bullets)


def describe(item):
    summary, *sections = SECTION.split(inspect.cleandoc(item.__doc__ or ""))
    parts = [markdown(summary.strip())]
    for section, text in zip(sections[::2], sections[1::2], strict=True):
        parts += [f"**{section}**", entries(text, section)]
    return "\n\n".join(parts)


def signature(name, item):
    found = inspect.signature(item)
    parameters = [one.replace(annotation=one.empty) for one in found.parameters.values() if one.name != "self"]
    return f"{name}{found.replace(parameters=parameters, return_annotation=found.empty)}"


def members(owner):
    """The documented methods and properties that this package gives a class."""
    found = {}
    for base in reversed([base for base in owner.__mro__ if base.__module__.startswith("pymc_ising")]):
        found |= {name: member for name, member in vars(base).items() if not name.startswith("_")}
    for name, member in found.items():
        if isinstance(member, property | cached_property) and member.__doc__:
            yield name, member
        elif inspect.isroutine(member) and member.__doc__ and not name.endswith("_request"):
            yield signature(name, getattr(owner, name)), member


def entry(name, item):
    parts = [f"### `{name}`"]
    if not name.endswith(RESULTS):
        call = textwrap.fill(signature(f"pmi.{name}", item), 100, subsequent_indent="    ")
        parts.append(f"```py\n{call}\n```")
    parts.append(describe(item))
    if inspect.isclass(item) and not name.endswith("Gibbs"):
        parts += [f"#### `{name}.{title}`\n\n{describe(member)}" for title, member in members(item)]
    return "\n\n".join(parts)


def render():
    sections = {heading: [] for heading in HEADINGS}
    for name, item in sorted(public_names(), key=lambda pair: pair[0].lower()):
        heading = next(key for key, paths in HEADINGS.items() if any(path in item.__module__ for path in paths))
        sections[heading].append((name, item))
    parts = [INTRODUCTION, "| Topic | Names |\n|---|---|"]
    for heading, items in sections.items():
        links = ", ".join(f"[`{name}`](#{name.replace('.', '').lower()})" for name, _ in items)
        parts[1] += f"\n| {heading} | {links} |"
        parts += [f"## {heading}", *(entry(*pair) for pair in items)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
