"""A report as Markdown or LaTeX."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from lra_bench.results import remarks, words
from lra_bench.results.report import Report
from lra_bench.results.tables import ReportTable, tables

# An underscore inside a word and a mark that cannot start a link are left readable.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LATEX_SYMBOLS = {
    **{symbol: f"\\{symbol}" for symbol in "&%#_"},
    **{symbol: f"{{{symbol}}}" for symbol in "[]*"},  # After \\ they would be read as its arguments.
    **{symbol: f"\\texttt{{\\char{ord(symbol)}}}" for symbol in '\\{}~^$<>|"`'},
    "±": r"$\pm$",
    "×": r"$\times$",
    "†": r"$^\dagger$",
    "–": "--",
}
_LATEX_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def markdown(report: Report) -> str:
    blocks = [block for table in tables(report) for block in _markdown_table(table) if block]
    closing = [remarks.on_all_runs(report.runs), *map(words.plain, report.warnings)]
    return "\n\n".join([*blocks, *map(_markdown_text, closing)]) + "\n"


def _markdown_table(table: ReportTable) -> Iterator[str]:
    def line(texts: Iterable[str]) -> str:
        return f"| {' | '.join(_markdown_text(text, starts_line=False) for text in texts)} |"

    lines = [line(heading.replace("\n", ", ") for heading in table.headings)]
    lines.append("|:--" + "|--:" * (len(table.headings) - 1) + "|")
    lines += [line(entry.text for entry in row) for row in table.rows]
    lines += [line([f"{name.text} (published)", *(entry.text for entry in row)]) for name, *row in table.published]
    yield f"### {_markdown_text(table.title)}"
    yield "\n".join(lines) if table.rows else ""
    yield "\n".join(f"- {_markdown_text(note)}" for note in table.notes)


def _markdown_text(text: str, starts_line: bool = True) -> str:
    escaped = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text.strip())
    return re.sub(r"^(\d*)([-+]|[.)](?= ))", r"\1\\\2", escaped) if starts_line else escaped


def latex(report: Report) -> str:
    comments = [
        r"Needs \usepackage{booktabs}. With graphicx as well, a wide table shrinks to fit the line.",
        remarks.on_all_runs(report.runs),
        *(ascii(warning)[1:-1] for warning in report.warnings),
    ]
    blocks = ["\n".join(f"% {comment}" for comment in comments)]
    return "\n\n".join(blocks + ["\n".join(_latex_table(table)) for table in tables(report)]) + "\n"


def _latex_table(table: ReportTable) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    def stacked(heading: str) -> str:
        lines = r"\\".join(map(_latex_text, heading.split("\n")))
        return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{lines}\end{{tabular}}" if "\n" in heading else lines

    yield r"\begin{table}[htbp]"
    yield r"\centering\small\providecommand{\resizebox}[3]{#3}"
    yield rf"\caption{{{_latex_text(table.title)}}}\smallskip"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{l{'r' * (len(table.headings) - 1)}}}"
    yield r"\toprule"
    yield line(map(stacked, table.headings))
    yield r"\midrule"
    yield from (line(_latex_text(entry.text) for entry in row) for row in table.rows)
    if table.published:
        yield r"\midrule"
        yield line([r"\emph{Published}"])
        yield from (line(_latex_text(entry.text) for entry in row) for row in table.published)
    yield r"\bottomrule"
    yield r"\end{tabular}}"
    yield r"\par\smallskip\raggedright\footnotesize"
    yield from (rf"{_latex_text(note)}\par" for note in table.notes)
    yield r"\end{table}"


def _latex_text(text: str) -> str:
    parts = re.split("(?<=-)(?=-)", text)  # Two hyphens would merge into a dash.
    escaped = "{}".join("".join(map(_latex_character, part)) for part in parts)
    return re.sub(r"(?<![^\s(])-(?=\d)", "$-$", escaped)


def _latex_character(character: str) -> str:
    """In ASCII, which every engine and font encoding can set. What has no spelling is given by its number."""
    if character.isascii() or character in _LATEX_SYMBOLS:
        return _LATEX_SYMBOLS.get(character, character)
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and (accent := _LATEX_ACCENTS.get("".join(accents))):
        return f"\\{accent}{{{letter}}}"
    return f"U+{ord(character):04X}"
