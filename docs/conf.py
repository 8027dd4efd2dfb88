"""Build the manual with ``sphinx-build -W docs site``."""

import re

import svmcore

project = "svmcore"
release = svmcore.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "code"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_rtype = False

html_theme = "furo"
html_title = f"svmcore {release}"
html_show_copyright = False

# Literals, field names and examples; or else a bar or a final underscore.
_MARKUP = re.compile(r"(``.*?``|`.*?`|^\s*:[^:]+:|^\s*(?:>>>|\.\.\.) .*)|(?<!\\)(\||_\b)")


def _skip_inherited(app, what, name, member, skipped, options):
    """Leave out the members that scikit-learn's base classes add, and its manual describes."""
    module = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return None if module.startswith("svmcore") else True


def _escape(app, what, name, member, options, lines):
    """Keep |x| and coef_ as text. To reStructuredText they are a substitution and a link."""
    lines[:] = [_MARKUP.sub(lambda match: match[1] or "\\" + match[2], line) for line in lines]


def setup(app):
    app.connect("autodoc-skip-member", _skip_inherited)
    app.connect("autodoc-process-docstring", _escape, priority=900)  # After napoleon.
