"""HTML for notebooks. Every cell is escaped, since names come from programs and from model files."""

from collections.abc import Iterable, Sequence

_MAX_ROWS = 500


def escaped(text: object) -> str:
    import html

    return html.escape(str(text))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], caption: str) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        style = "text-align: left; white-space: pre"
        return "<tr>" + "".join(f'<{tag} style="{style}">{escaped(cell)}</{tag}>' for cell in cells) + "</tr>"

    shown = list(rows)
    if len(shown) > _MAX_ROWS:
        shown[_MAX_ROWS:] = [[f"and {len(shown) - _MAX_ROWS:,} more"]]
    head, body = line("th", headings), "".join(line("td", row) for row in shown)
    return f"<table><caption>{escaped(caption)}</caption><thead>{head}</thead><tbody>{body}</tbody></table>"
