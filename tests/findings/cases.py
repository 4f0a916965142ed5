from typing import NamedTuple

import pytest


class Bug(NamedTuple):
    expected: str
    """The severity, the rule, and the names that the message must hold."""
    source: str

    def as_explained_by(self, findings):
        """Findings in the form of `expected`. One that lacks a name shows its whole message."""
        names = self.expected.split()[2:]
        told = []
        for finding in findings:
            named = all(f"`{name}`" in finding.message for name in names)
            told += [finding.severity, finding.rule, *(names if named else [finding.message])]
        return " ".join(told)


def each(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases)
