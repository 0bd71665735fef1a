"""The multiple-choice question type and its size limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...infra.errors import UserError
from ...infra.files import compute_fingerprint

MIN_CHOICES = 2
MAX_CHOICES = 26
MAX_CHARACTERS = 20_000


@dataclass(frozen=True, slots=True)
class Question:
    """A multiple-choice question, validated on construction. Readers add the file and row to errors."""

    id: str
    question: str
    choices: tuple[str, ...]
    answer: int | None = None
    context: str = ""
    # The cells of the file's columns that were requested for slicing. No model reads them.
    cells: Mapping[str, str] | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        count = len(self.choices)
        if not MIN_CHOICES <= count <= MAX_CHOICES:
            raise UserError(f"a question needs {MIN_CHOICES} to {MAX_CHOICES} choices, and this has {count}")
        texts = {"the question": self.question}
        texts |= {f"choice {number}": choice for number, choice in enumerate(self.choices, 1)}
        for name, text in texts.items():
            if not text.strip():
                raise UserError(f"{name} is empty")
        for name, text in (texts | {"the context": self.context}).items():
            if len(text) > MAX_CHARACTERS:
                raise UserError(f"{name} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}")
        if self.answer is not None and not 0 <= self.answer < count:
            raise UserError(f"the answer index {self.answer} is out of range for {count} choices")

    @property
    def stem(self) -> str:
        """Return the context and the question as one text."""
        return f"{self.context} {self.question}" if self.context else self.question

    @property
    def label(self) -> int | None:
        """Return the index of the first choice with the answer's text, the copy that a model picks."""
        return None if self.answer is None else self.choices.index(self.choices[self.answer])

    def is_correct(self, index: int) -> bool:
        """Return whether the choice at `index` is the answer, or a copy of it."""
        return self.answer is not None and self.choices[index] == self.choices[self.answer]


def fingerprint_questions(questions: Sequence[Question]) -> str:
    return compute_fingerprint([(q.id, q.context, q.question, q.choices, q.answer) for q in questions])
