"""The manual's settings. Build it with `sphinx-build -W --keep-going docs OUTPUT`."""

import argparse
import os
import textwrap

import ctcfast.metrics
from ctcfast._command.options import make_parser

project = "ctcfast"
release = ctcfast.__version__
language = "en"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
nitpicky = True  # a reference to nothing is a warning, and so fails the build

html_theme = "furo"
html_title = f"ctcfast {release}"
html_show_copyright = False
html_static_path = html_css_files = ["site.css"]
myst_heading_anchors = 4  # a git host's anchors, so that `gpu.md#speed` works in both places
smartquotes_action = "D"  # dashes only: a docstring's quotes are those of Python's strings

# The docstrings give each type in words, and put code in single backticks.
default_role = "literal"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True}
napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

# The class of what `ctc_scorer` returns is private, so the reference shows its methods under this name.
ctcfast.metrics.scorer = type(ctcfast.metrics.ctc_scorer())

# The sidebar. It is here so that index.md stays plain Markdown. A page that is missing from it fails the build.
NAVIGATION = {
    "Start here": "self install",
    "Guides": "training graphs loss inf-and-nan decoding language-models joint-decoding ocr text alignment "
    "transcripts forced-alignment edits scoring gpu",
    "Switching": "pytorch torch-alignment hugging-face jax toolkits warpctc",
    "Reference": "reference/index reference/loss reference/decoding reference/vocabulary reference/alignment "
    "reference/speech reference/torch reference/jax reference/warpctc reference/metrics reference/plot "
    "reference/command",
    "Background": "numerics benchmarks gpu-benchmarks",
    "Development": "architecture gpu-kernels contributing",
}


def navigation():
    for caption, pages in NAVIGATION.items():
        yield "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", *pages.split(), "```\n"])


def command_help():
    os.environ.update(COLUMNS="88", NO_COLOR="1")
    [commands] = [action for action in make_parser()._actions if isinstance(action, argparse._SubParsersAction)]
    for command in commands.choices.values():
        yield f"\n{command.prog}\n{'-' * len(command.prog)}\n\n.. code-block:: text\n\n"
        yield textwrap.indent(command.format_help(), "   ")


def complete_page(app, page, source):
    if page == "index":
        source[0] += "".join(navigation())
    elif page == "reference/command":
        source[0] += "".join(command_help())


def setup(app):
    app.connect("source-read", complete_page)
