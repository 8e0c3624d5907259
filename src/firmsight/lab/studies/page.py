"""A study's page: one HTML file that needs no other, with its tables as CSV and its figures as PNG beside it."""

import base64
import io
from html import escape
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from firmsight.files import write_file
from firmsight.report.formatting import for_spreadsheet

_PAGE_FILE = "index.html"
_ROWS_SHOWN = 12
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 74em; margin: 2em auto; padding: 0 1em; }
body { color: #222; background: white; }
p { max-width: 52em; } img { max-width: 100%; } h2 { margin-top: 2em; } small { color: #666; }
table { border-collapse: collapse; border: 0; margin-top: 1em; font-variant-numeric: tabular-nums; }
th, td { border: 0; border-bottom: 1px solid #ddd; padding: 0.2em 0.7em; text-align: left; vertical-align: top; }
"""


class Page:
    """All that it is given stays text. Nothing is written before `write`."""

    def __init__(self, title: str) -> None:
        self._html = [
            '<!doctype html>\n<html lang="en"><meta charset="utf-8">',
            f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>",
        ]
        self._files: dict[str, bytes] = {}

    def section(self, heading: str, *paragraphs: str) -> None:
        self._html.append(f"<h2>{escape(heading)}</h2>")
        self.text(*paragraphs)

    def text(self, *paragraphs: str) -> None:
        self._html += [f"<p>{escape(each)}</p>" for each in paragraphs]

    def table(self, name: str, frame: pd.DataFrame, shown: int = _ROWS_SHOWN) -> None:
        """The page shows its first rows, and the CSV file has all."""
        csv = frame.map(for_spreadsheet).to_csv(index=False, float_format="%.6g")
        self._files[f"{name}.csv"] = csv.encode()
        first_rows = frame.head(shown).map(_cell_text, na_action="ignore")
        caption = f"{name}.csv"
        if len(frame) > shown:
            caption = f"The first {shown} of {len(frame):,} rows in {caption}"
        self._html.append(first_rows.to_html(index=False, na_rep=""))
        self._html.append(f"<small>{caption}</small>")

    def figure(self, name: str, figure: Figure, description: str) -> None:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=100)
        picture = buffer.getvalue()
        self._files[f"{name}.png"] = picture
        source = f"data:image/png;base64,{base64.b64encode(picture).decode()}"
        self._html.append(f'<div><img src="{source}" alt="{escape(description)}"></div>')

    def write(self, folder: Path) -> Path:
        """Returns the path of the HTML file."""
        for name, content in self._files.items():
            write_file(folder / name, content)
        html = "\n".join([*self._html, "</html>\n"])
        write_file(folder / _PAGE_FILE, html.encode(errors="replace"))
        return folder / _PAGE_FILE


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return str(round(value, 3))
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return str(value)
