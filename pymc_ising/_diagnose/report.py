"""What `diagnose` finds, and how it reads."""

import html
import textwrap
from dataclasses import dataclass, field

import pandas as pd

_PRINTED_ROWS = 20
_FORMATS = {
    **dict.fromkeys(("mean", "sd"), "{:.4g}".format),
    "mcse_mean": "{:.2g}".format,
    **dict.fromkeys(("ess_bulk", "ess_tail"), "{:.0f}".format),
    "r_hat": "{:.3f}".format,
}


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """The result of :func:`diagnose`. Print it for a report.

    Attributes
    ----------
    problems : list of str
        Why the draws should not be trusted. Each message suggests a remedy.
    notes : list of str
        Findings that are worth knowing, but are not problems.
    summary : pandas.DataFrame
        ``mean``, ``sd``, ``mcse_mean``, ``ess_bulk``, ``ess_tail`` and ``r_hat`` of each field's energy,
        magnetization and worst sites, and of the other variables. The last four are NaN for a constant.
    """

    problems: list[str]
    notes: list[str]
    summary: pd.DataFrame

    @property
    def ok(self) -> bool:
        """Whether no problem was found."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = [self._headline()]
        for mark, texts in (("Problem: ", self.problems), ("Note: ", self.notes)):
            lines += [textwrap.fill(mark + text, 100, subsequent_indent="    ") for text in texts]
        rows, caption = self._printed_rows()
        table = rows.to_string(formatters=_FORMATS) if len(rows) else ""
        return "\n".join([*lines, "", table, caption]).rstrip()

    def _repr_html_(self) -> str:
        items = [
            f"<li><b>{mark}</b> {html.escape(text)}</li>"
            for mark, texts in (("Problem:", self.problems), ("Note:", self.notes))
            for text in texts
        ]
        rows, caption = self._printed_rows()
        table = rows.to_html(formatters=_FORMATS)
        return f"<p><b>{self._headline()}</b></p><ul>{''.join(items)}</ul>{table}<p>{caption}</p>"

    def _headline(self) -> str:
        count = len(self.problems)
        return "OK: no problem found." if self.ok else f"NOT OK: {count} problem{'s' * (count > 1)}."

    def _printed_rows(self) -> tuple[pd.DataFrame, str]:
        if len(self.summary) <= _PRINTED_ROWS:
            return self.summary, ""
        caption = f"The {_PRINTED_ROWS} lowest effective sizes of {len(self.summary):,} rows in `.summary`."
        return self.summary.sort_values("ess_bulk", kind="stable").head(_PRINTED_ROWS), caption


@dataclass
class Findings:
    """What the checks have found so far."""

    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tables: list[pd.DataFrame] = field(default_factory=list)

    def add(self, other: "Findings") -> None:
        self.problems += other.problems
        self.notes += other.notes
        self.tables += other.tables


def listed(items: list, limit: int = 4) -> str:
    shown = ", ".join(map(str, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def chains_named(chains: list) -> str:
    return f"chain{'s' * (len(chains) > 1)} {listed(chains, 8)}"
