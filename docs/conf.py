"""Sphinx settings: sphinx-build -W docs docs/_build"""

from importlib.metadata import version as installed_version

project = "pymc-ising"
release = installed_version("pymc-ising")

extensions = ["myst_parser"]
exclude_patterns = ["_build"]
html_theme = "furo"
html_title = project
html_show_copyright = False

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
