"""Gathering rows that belong together. No result depends on the order of the rows."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import scipy

from jaxbandits.data.names import folded, spelled


class Labels(NamedTuple):
    """A column of text: its distinct `names`, sorted, and each row's index into them."""

    names: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, values: Iterable) -> Self:
        return cls(*np.unique(np.array([spelled(v) for v in values], object), return_inverse=True))

    @property
    def values(self) -> np.ndarray:
        """Each row's name."""
        return self.names[self.codes]

    def repeats(self) -> np.ndarray:
        """Marks the rows whose name an earlier one has."""
        marks = np.ones(len(self.codes), bool)
        marks[np.unique(self.codes, return_index=True)[1]] = False
        return marks

    def renamed(self, names: Iterable[str]) -> Self:
        """With these names in place of its own. Those that are equal become one."""
        distinct, position = np.unique(np.array(list(names), object), return_inverse=True)
        return type(self)(distinct, position.astype(np.int32)[self.codes])

    def usual_spellings(self) -> list[str]:
        """For each name, the commonest of those that differ from it only in case or spacing."""
        keys, counts = list(map(folded, self.names)), np.bincount(self.codes)
        usual = {keys[i]: self.names[i] for i in np.argsort(-counts, kind="stable")[::-1]}
        return [usual[key] for key in keys]

    def take(self, rows: np.ndarray) -> Self:
        """These rows only, without the names that none of them has."""
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.names)) > 0
        return type(self)(self.names[used], (np.cumsum(used, dtype=np.int32) - 1)[codes])


def max_by(owner: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The largest value of each owner 0, 1, ..., skipping NaN."""
    largest = np.full(owner.max() + 1, np.nan)
    np.fmax.at(largest, owner, values)
    return largest


def mean_by(owner: np.ndarray, values: np.ndarray, weights: np.ndarray | float = 1) -> np.ndarray:
    """The weighted mean of each owner's values, skipping NaN. Exact where they all agree."""
    largest, known = max_by(owner, values), ~np.isnan(values)
    terms = np.where(known, (values - largest[owner]) * weights, 0)
    order = np.argsort(terms)  # Rounding depends on the order of a sum.
    total = np.bincount(owner[order], terms[order])
    return largest + total / np.maximum(np.bincount(owner, known * weights), 1)


def mode_by(owner: np.ndarray, labels: Labels, weights: np.ndarray) -> np.ndarray:
    """Each owner's heaviest label: the first by name in a tie, and '' only if it has no other."""
    weights = np.where((labels.names == "")[labels.codes], 0, weights)
    totals = scipy.sparse.coo_array((weights + 0.0, (owner, labels.codes))).tocsr().tocoo()
    order = np.lexsort((totals.col, -totals.data, totals.row))
    first = np.unique(totals.row[order], return_index=True)[1]
    return labels.names[totals.col[order[first]]]


def connected(owner: np.ndarray, *links: np.ndarray | None) -> np.ndarray:
    """Numbers the owners so that two whose rows share a code in any link get the same number."""
    size = owner.max() + 1
    component = np.arange(size)
    for codes in links:
        if codes is not None:
            nodes = size + codes.max() + 1
            edges = (np.ones(len(owner), bool), (component[owner], size + codes))
            graph = scipy.sparse.coo_array(edges, shape=(nodes, nodes))
            component = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][
                component
            ]
    return np.unique(component, return_inverse=True)[1]


# Saved priors hold fingerprints made with the functions below, so they must never change.


def hash_text(texts: Iterable[str]) -> np.ndarray:
    """A uint64 for each string."""
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)


def hash_numbers(values: np.ndarray) -> np.ndarray:
    """A uint64 for each number; -0 is 0 and all NaNs are one."""
    return scramble(np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64))


def numbered(hashes: np.ndarray) -> np.ndarray:
    """Hashes whose repeats are told apart, by adding 1 to the second, 2 to the third, and so on."""
    order = np.argsort(hashes, kind="stable")
    repeats = np.zeros_like(hashes)
    repeats[order] = np.arange(len(order)) - np.searchsorted(hashes[order], hashes[order])
    return hashes + repeats


def scramble(bits: np.ndarray) -> np.ndarray:
    """SplitMix64: a bijection of uint64 in which every bit affects every other."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)
