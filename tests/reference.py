"""Generates ``docs/reference.md`` from the public docstrings. Run it to rewrite that page."""

import inspect
import re
from pathlib import Path

import rankgauge as rg

PATH = Path(__file__).parents[1] / "docs" / "reference.md"
HEADER = """\
<!-- Made from the docstrings. Do not edit; run: python tests/reference.py -->
# API reference

Every public name, as `help()` describes it. [The API](api.md) has what all results share.
Options that several functions take are listed once, [at the end](#options).
"""


def prose(text):
    return " ".join(text.split()).replace("``", "`")


def entries(block):
    """An indented list of ``name: meaning``, or else a paragraph."""
    found = re.split(r"^    (\*{0,2}\w+): ", block, flags=re.M)
    if found[0].strip():
        return prose(block)
    pairs = zip(found[1::2], found[2::2], strict=True)
    return "\n".join(f"- `{name}`: {prose(meaning)}" for name, meaning in pairs)


def described(value, groups):
    """A docstring as Markdown. Its groups of options go into ``groups``, and are linked."""
    parts, links = [], []
    for block in re.split(r"\n\n(?=\S)", inspect.getdoc(value) or ""):
        title, _, body = block.partition(":\n")
        if block.startswith(">>>"):
            parts.append(f"```pycon\n{block}\n```")
        elif "\n" in title or not body.startswith("    "):
            parts.append(prose(block))
        elif not title.startswith("Options"):
            parts.append(f"**{title}**\n\n{entries(body)}")
        else:
            lines = entries(body).splitlines()
            groups.setdefault(title, {}).update(dict.fromkeys(lines))
            anchor = re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            names = ", ".join(line[2:].partition(":")[0] for line in lines)
            links.append(f"- [{prose(title)}](#{anchor}): {names}")
    return "\n\n".join(parts + ["**Options**", "\n".join(links)] * bool(links))


def call(name, value):
    """The name, with the parameters that may be given by position."""
    if not callable(value) or (inspect.isclass(value) and "__init__" not in vars(value)):
        return name
    if inspect.isclass(value) and issubclass(value, rg.Result | rg.Finding):
        return name
    given = [p for p in inspect.signature(value).parameters.values() if p.name != "self"]
    shown = [str(p.replace(annotation=p.empty)) for p in given if p.kind < p.KEYWORD_ONLY]
    return f"{name}({', '.join(shown + ['...'] * (len(shown) < len(given)))})"


def text():
    groups, sections = {}, [HEADER]
    manual = " ".join(page.read_text("utf-8") for page in PATH.parent.glob("*.md") if page != PATH)
    public = set(re.findall(r"[.`]([a-z]\w*)", manual))  # Other members serve the package itself.
    for name in sorted(rg.__all__, key=lambda name: (name[0].isupper(), name)):
        value = getattr(rg, name)
        sections.append(f"## `{call(name, value)}`\n\n{described(value, groups)}\n")
        for member, own in vars(value).items() if inspect.isclass(value) else ():
            if member in public and isinstance(own, property | type(call)) and own.__doc__:
                heading = call(f"{name}.{member}", own)
                sections.append(f"### `{heading}`\n\n{described(own, groups)}\n")
    sections.append("## Options\n")
    sections += [f"### {prose(t)}\n\n" + "\n".join(lines) + "\n" for t, lines in groups.items()]
    return "\n".join(sections)


if __name__ == "__main__":
    PATH.write_text(text(), "utf-8", newline="\n")
