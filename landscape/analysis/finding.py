"""An answer to one question about a point."""

from collections.abc import Mapping

from landscape.records import Record

YES, NO, CANNOT_TELL = "yes", "no", "cannot tell"


class Finding(Record):
    """An answer with its reason.

    Attributes:
        answer: `"yes"`, `"no"` or `"cannot tell"`.
        text: The reason in words.
        numbers: The numbers in that reason, by name.
    """

    kind = "finding"

    answer: str
    text: str
    numbers: Mapping[str, float]

    def summary(self) -> str:
        return f"{self.answer}. {self.text}"
