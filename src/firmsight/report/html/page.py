"""Puts a page together with its scripts and its styles."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from firmsight.report.html.sources import styles
from firmsight.report.plain import Table, printable
from firmsight.report.profile import STALLS

_FOLDER = Path(__file__).parent
_SCRIPTS = ("tables.js", "code.js", "flame.js")


@dataclass(frozen=True)
class Page:
    summary: Sequence[str]  # the first line is the title
    alerts: Sequence[str | None]
    trust: Sequence[str]
    assumptions: Sequence[str]
    flame: dict[str, Any]
    flame_caption: str
    tables: Sequence[Table]  # the first names the function that is shown at the start
    code: dict[str, Any]


def rendered(page: Page) -> str:
    scripts = [path.read_text("utf-8") for path in (_FOLDER / name for name in _SCRIPTS)]
    digests = (base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in scripts)
    tables = [
        vars(each) | {"rows": [list(map(printable, row)) for row in each.rows]} for each in page.tables if each.rows
    ]
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True)
    environment.filters["printable"] = printable
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html").render(
        page=page,
        data={"tables": tables, "code": list(page.code.items()), "flame": page.flame, "stalls": STALLS},
        style=(_FOLDER / "page.css").read_text("utf-8") + styles(),
        scripts=scripts,
        allowed_scripts=" ".join(f"'sha256-{each}'" for each in digests),
    )
