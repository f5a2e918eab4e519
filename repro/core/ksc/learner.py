"""Dictionary learning on features Φ, by alternating codes and atoms."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import pinvh
from sklearn.utils.extmath import row_norms

from repro.core.features.kernels import Matrix, dense
from repro.core.ksc.dictionary_step import Coding, Penalties, Solver, unit_columns, update_atoms
from repro.ops._code_moments import code_moments
from repro.ops._lasso import Lasso
from repro.ops._products import matmul
from repro.ops._threads import blocks, ordered_map

_CHUNK_ROWS = 2048


@dataclass(frozen=True)
class Step:
    atoms: np.ndarray
    coding: Coding
    objective: float
    n_replaced: int


class DictionaryLearner:
    """Sparse features, which the linear kernel can give, are made dense a chunk at a time."""

    def __init__(self, features: Matrix, n_jobs: int | None) -> None:
        self._features, self._n_jobs = features, n_jobs
        self._chunks = blocks(features.shape[0], _CHUNK_ROWS)
        self.squares = np.concatenate(
            [row_norms(features[rows].astype(np.float64), squared=True) for rows in self._chunks]
        )

    def code(self, atoms: np.ndarray, l1: float) -> Coding:
        features, n_rows = self._features, len(self.squares)
        gram = matmul(atoms.T, atoms, self._n_jobs)
        gram = (gram + gram.T) / 2
        lasso, right = Lasso(gram.astype(features.dtype), l1), atoms.astype(features.dtype)

        def visit(rows: slice) -> tuple:
            block = features[rows]
            products = np.ascontiguousarray(block @ right)
            codes = lasso.codes(products)
            return *code_moments(codes, dense(block), products), np.abs(codes.data, dtype=float)

        all_pairs, all_cross = np.zeros_like(gram), np.zeros(atoms.shape[::-1])
        total, fits = 0.0, []
        for pairs, cross, part, sizes in ordered_map(visit, self._chunks, self._n_jobs):
            all_pairs += pairs
            all_cross += cross
            total += sizes.sum()
            fits.append(part)
        return Coding(
            gram,
            all_pairs / n_rows,
            np.ascontiguousarray(all_cross.T) / n_rows,
            float(self.squares.mean()),
            total / n_rows,
            self.squares - np.concatenate(fits),
        )

    def objective(self, atoms: np.ndarray, coding: Coding, penalties: Penalties) -> float:
        error = (
            coding.mean_square
            - 2 * np.vdot(atoms, coding.cross_moments)
            + np.vdot(coding.gram, coding.code_moments)
        )
        return float(
            error / 2 + penalties.l1 * coding.mean_l1_norm + penalties.on_atoms(coding.gram)
        )

    def steps(
        self, atoms: np.ndarray, coding: Coding, penalties: Penalties, solver: Solver
    ) -> Iterator[Step]:
        """The start, then the state after each round of atoms, replacements and codes."""
        n_replaced = 0
        while True:
            yield Step(atoms, coding, self.objective(atoms, coding, penalties), n_replaced)
            atoms = update_atoms(atoms, coding, penalties, solver, self._n_jobs)
            atoms, n_replaced = self._replace_dead(atoms, coding, penalties)
            coding = self.code(atoms, penalties.l1)

    def new_atoms(
        self, order: Iterable[int], count: int, beside: np.ndarray | None, independent: bool
    ) -> np.ndarray:
        """Up to ``count`` rows, in this order, as atoms of unit length.

        None is parallel to another or to an atom ``beside`` them, or if ``independent`` in
        their span. Rows are chosen by inner products alone, so the basis of Φ does not matter.
        """
        beside = np.empty((self._features.shape[1], 0)) if beside is None else beside
        size, found = beside.shape[1], list[np.ndarray]()
        known = np.empty((size + count, len(beside)))
        known[:size] = (np.linalg.qr(beside)[0] if independent else unit_columns(beside)).T
        for row in order:
            if len(found) == count or (independent and size >= len(beside)):
                break
            if self.squares[row] <= 0:
                continue
            atom = dense(self._features[row : row + 1])[0].astype(float) / np.sqrt(
                self.squares[row]
            )
            overlaps = known[:size] @ atom
            covered = overlaps @ overlaps if independent else np.max(overlaps**2, initial=0)
            if covered < 1 - 1e-5:
                rest = atom - overlaps @ known[:size] if independent else atom
                known[size] = rest / np.linalg.norm(rest)
                found.append(atom)
                size += 1
        return np.reshape(found, (len(found), len(beside))).T

    def continued(self, atoms: np.ndarray, values: np.ndarray, penalties: Penalties) -> np.ndarray:
        """``atoms``, led by those of an earlier fit, which have these values on the rows.

        Going by values carries a dictionary over to other landmarks, widths or representations.
        """
        values = values[:, : atoms.shape[1]]
        covariance = np.zeros((self._features.shape[1],) * 2)
        cross = np.zeros((len(covariance), values.shape[1]))
        for rows in self._chunks:
            block = dense(self._features[rows]).astype(np.float64)
            covariance += matmul(block.T, block, self._n_jobs)
            cross += matmul(block.T, values[rows], self._n_jobs)
        earlier = pinvh(covariance, rtol=max(1e-14, np.finfo(values.dtype).eps ** 1.5)) @ cross
        start = np.hstack([penalties.feasible(earlier), atoms[:, earlier.shape[1] :]])
        return start if np.isfinite(penalties.on_atoms(start.T @ start)) else atoms

    def _replace_dead(
        self, atoms: np.ndarray, coding: Coding, penalties: Penalties
    ) -> tuple[np.ndarray, int]:
        """Turn the atoms that no code uses into the rows that are worst reconstructed."""
        used = coding.code_moments.diagonal() > 0
        if used.all():
            return atoms, 0
        length = np.median(np.linalg.norm(atoms[:, used], axis=0)) if used.any() else 1.0
        # A row would use itself as an atom if its residual's correlation with that exceeds l1.
        pulls = length * coding.leftovers / np.sqrt(np.where(self.squares > 0, self.squares, 1))
        useful = np.argsort(-pulls, kind="stable")[: np.sum(pulls > 1.01 * penalties.l1)]
        fresh = self.new_atoms(useful, int(np.sum(~used)), atoms[:, used], penalties.independent)
        replaced = atoms.copy()
        replaced[:, np.flatnonzero(~used)[: fresh.shape[1]]] = length * fresh
        if penalties.independent and not np.isfinite(penalties.on_atoms(replaced.T @ replaced)):
            return atoms, 0
        return replaced, fresh.shape[1]
