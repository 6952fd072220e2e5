"""The gate's decision in the report, which is written before the gate runs.

The page is a DVC output of the evaluate stage, so the register stage must not modify it. It has a placeholder
whose content comes from a stylesheet, which unlike JSON loads from `file://` without a script. The selector
contains the report's id, so a stylesheet that was written for another report has no effect.
"""

import hashlib
import re
from html import escape

from moodvane.evaluation.leaderboard import Leaderboard

STYLESHEET_FILE = "decision.css"
_PLACEHOLDER_PATTERN = re.compile(r'(<p id="decision-\w+" class="note decision">).*?(</p>)', re.DOTALL)


def compute_report_id(leaderboard: Leaderboard) -> str:
    """Return a hash that identifies the evaluation that produced `leaderboard`."""
    return hashlib.sha256(leaderboard.model_dump_json().encode()).hexdigest()[:16]


def format_decision_stylesheet(report_id: str, headline: str, reason: str) -> str:
    """Return the CSS that displays `headline` and `reason` in the report `report_id`."""
    selector = f"#decision-{report_id}"
    return (
        f"{selector} > span {{ display: none; }}\n"
        f'{selector}::before {{ content: "{_escape_css(headline)} "; font-weight: 700; }}\n'
        f'{selector}::after {{ content: "{_escape_css(reason)}"; }}\n'
    )


def insert_decision(page: str, headline: str, reason: str) -> str:
    """Return a copy of the report `page` that contains the decision, replacing any earlier one."""
    content = f"<b>{escape(headline)}</b> {escape(reason)}"
    return _PLACEHOLDER_PATTERN.sub(lambda match: match[1] + content + match[2], page, count=1)


def _escape_css(text: str) -> str:
    """Escape `text` for a double-quoted CSS string, in ASCII."""
    return re.sub(r'["\\]|[^ -~]', lambda match: f"\\{ord(match[0]):x} ", text)
