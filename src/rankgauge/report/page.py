"""Renders a template as one self-contained page, in the look that every report shares.

A template extends ``base.html`` and builds on the macros of ``parts.html``. The page's content
security policy admits its own stylesheet and scripts by hash, and nothing else: ``style``
attributes and inline event handlers do not work.
"""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

import jinja2

from rankgauge import __version__
from rankgauge.base import display

_ASSETS = ("style.css", "vendor/chart.min.js", "charts.js")


def render(
    template: str, *, assets: Sequence[str] = (), live: Sequence[str] = (), **context: Any
) -> str:
    """Fill ``templates/TEMPLATE``. ``base.html`` reads ``title``, ``result`` and ``command``.

    ``assets`` names further styles and scripts in ``static/``. ``live`` holds the source of further
    scripts, for a served page that polls its own origin.
    """
    styles, scripts = _sources(assets, ".css"), [*_sources(assets, ".js"), *live]
    shell = {"styles": styles, "scripts": scripts, "policy": policy(live, assets)}
    given = {"result": None, "command": None} | context
    return _templates().get_template(template).render(shell | given)


def fragment(template: str, **context: Any) -> str:
    """Fill a template that is part of a page. ``rankgauge.draw()`` draws the charts in it."""
    return _templates().get_template(template).render(context)


def policy(live: Sequence[str] = (), assets: Sequence[str] = ()) -> str:
    """The content security policy of a page with these further scripts and assets."""

    def hashes(*sources: str) -> str:
        digests = (b64encode(sha256(source.encode()).digest()).decode() for source in sources)
        return " ".join(f"'sha256-{digest}'" for digest in digests)

    rules = [
        "default-src 'none'",
        f"script-src {hashes(*_sources(assets, '.js'), *live)}",
        f"style-src {hashes(*_sources(assets, '.css'))}",
        "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
    ]
    return "; ".join([*rules, "connect-src 'self'"] if live else rules)


@cache
def asset(name: str) -> str:
    """The text of a file in ``static/``."""
    return (files("rankgauge.report") / "static" / name).read_text(encoding="utf-8")


def _sources(assets: Sequence[str], suffix: str) -> list[str]:
    return [asset(name) for name in (*_ASSETS, *assets) if name.endswith(suffix)]


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rankgauge.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("figure", "span", "p_value", "counted", "brief", "printable"):
        templates.filters[name] = getattr(display, name)
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    templates.tests["grid"] = lambda block: isinstance(block, display.Grid)
    templates.globals["version"] = __version__
    return templates
