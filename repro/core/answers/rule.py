"""What the rules for classes, labels and numbers have in common."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from repro.core.answers.known import Known
from repro.ops._threads import blocks

_PIECE_VALUES = 2**21


class HeldOutScores(NamedTuple):
    rule: float
    constant: float  # of the best answer that ignores the row


@dataclass(frozen=True, eq=False)
class AnswerRule:
    """A subclass has ``fit``, ``answers``, ``extended`` and ``check``.

    What it prepares for searching goes in cached properties, which no file or pickle holds.
    """

    kind: ClassVar[str]  # as KDML's ``target`` names it
    known: Known
    prior_weight: float | None  # of an answer, against the rows that equal the query

    @staticmethod
    def coded(labels: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
        """The user's labels as ``Known`` holds them."""
        return labels.reshape(len(labels), -1).astype(float)

    @staticmethod
    def classes_of(labels: np.ndarray) -> np.ndarray:
        """Codes under which a row can be answered only from others of the same."""
        return np.zeros(len(labels), int)

    @property
    def n_outputs(self) -> int:
        return self.known.labels.shape[1]

    def pieces(self, n_queries: int) -> list[slice]:
        """So few queries at a time that their rows and their answers take little room."""
        known = self.known
        length = max(self.n_outputs, known.embedding.shape[1], known.inputs.size // len(known))
        return blocks(n_queries, max(256, _PIECE_VALUES // max(64, length)))

    def __reduce__(self) -> tuple:
        return type(self), tuple(getattr(self, name) for name in self.__match_args__)
