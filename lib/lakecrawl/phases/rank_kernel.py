"""PageRank on one block of nodes, in NumPy and SciPy. A graph that fits on the driver is a single block.

Node `n` belongs to block `n mod blocks`, which also has its outlinks. A block sums what it sends by target before
sending, so a hub receives one number from each block, however many inlinks it has.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.sparse import csr_array


@dataclass
class Outgoing:
    """A block's edges: a row for each distinct target, grouped by the target's block, and a column for each source."""

    sources: np.ndarray
    out_degree: np.ndarray
    row_starts: np.ndarray
    columns: np.ndarray
    block_starts: np.ndarray


@dataclass
class Targets:
    """Tells a block which of its nodes another block links to, and how often."""

    sender: int
    nodes: np.ndarray
    in_degree: np.ndarray


@dataclass
class Hints:
    """Per node: its earlier rank (NaN if none), and its weight in the random jump."""

    nodes: np.ndarray
    start: np.ndarray
    weight: np.ndarray


@dataclass
class Totals:
    """Sums over all blocks."""

    nodes: int = 0
    weight: float = 0.0
    start: float = 0.0
    unstarted: int = 0

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass
class Flow:
    """The rank that one block sends another, in the order of its `Targets`, and what it had no links for."""

    sender: int
    sums: np.ndarray
    dangling: float


def index_edges(number: int, blocks: int, sources: np.ndarray, targets: np.ndarray) -> tuple[Outgoing, list[Targets]]:
    """The edges must be distinct."""
    columns, source_ids = pd.factorize(sources)
    columns = columns.astype(np.int32)
    rows, target_ids = pd.factorize(targets)
    order = np.argsort(target_ids % blocks, kind="stable")
    target_ids, rows = target_ids[order], np.argsort(order).astype(np.int32)[rows]
    matrix = csr_array((np.ones(len(rows), np.int8), (rows, columns)), shape=(len(target_ids), len(source_ids)))
    starts = np.searchsorted(target_ids % blocks, np.arange(blocks + 1))
    outgoing = Outgoing(source_ids, np.bincount(columns).astype(np.int32), matrix.indptr, matrix.indices, starts)
    in_degree = np.diff(matrix.indptr)
    parts = [slice(starts[block], starts[block + 1]) for block in range(blocks)]
    return outgoing, [Targets(number, target_ids[part], in_degree[part]) for part in parts]


@dataclass
class Block:
    number: int
    outgoing: Outgoing
    nodes: np.ndarray
    source_places: np.ndarray
    # For each sending block, where its targets are among our nodes.
    places: dict[int, np.ndarray]
    in_degree: np.ndarray
    start: np.ndarray | None
    weight: np.ndarray | None
    _matrix: csr_array | None = field(default=None, repr=False)

    @classmethod
    def assemble(
        cls, number: int, outgoing: Outgoing, incoming: list[Targets], hints: list[Hints], *, personalised: bool
    ) -> "Block":
        lists = [outgoing.sources, *(targets.nodes for targets in incoming)]
        codes, nodes = pd.factorize(np.concatenate(lists))
        source_places, *places = np.split(codes.astype(np.int32), np.cumsum([len(ids) for ids in lists[:-1]]))
        in_degree = np.zeros(len(nodes), np.int64)
        for targets, place in zip(incoming, places, strict=True):
            in_degree[place] += targets.in_degree
        start = np.full(len(nodes), np.nan) if hints else None
        weight = np.zeros(len(nodes)) if personalised else None
        index = pd.Index(nodes)
        for hint in hints:
            place = index.get_indexer(hint.nodes)
            for vector, values in ((start, hint.start), (weight, hint.weight)):
                given = (place >= 0) & ~np.isnan(values)
                if vector is not None:
                    vector[place[given]] = values[given]
        by_sender = {targets.sender: place for targets, place in zip(incoming, places, strict=True)}
        return cls(number, outgoing, nodes, source_places, by_sender, in_degree, start, weight)

    def totals(self) -> Totals:
        size, start = len(self.nodes), self._start()
        weight = size if self.weight is None else self.weight.sum()
        return Totals(size, float(weight), float(np.nansum(start)), int(np.isnan(start).sum()))

    def first_ranks(self, totals: Totals) -> np.ndarray:
        ranks = np.nan_to_num(self._start(), nan=1 / totals.nodes)
        return ranks / (totals.start + totals.unstarted / totals.nodes)

    def send(self, ranks: np.ndarray) -> Iterator[Flow]:
        """One flow for each block, in order."""
        out = self.outgoing
        if self._matrix is None:
            shape = (len(out.row_starts) - 1, len(out.sources))
            self._matrix = csr_array((np.ones(len(out.columns)), out.columns, out.row_starts), shape=shape)
        linking = ranks[self.source_places]
        sums, dangling = self._matrix @ (linking / out.out_degree), float(ranks.sum() - linking.sum())
        for first, last in zip(out.block_starts, out.block_starts[1:], strict=False):
            yield Flow(self.number, sums[first:last], dangling)

    def receive(self, flows: list[Flow], totals: Totals, damping: float) -> np.ndarray:
        """Rank with no link to follow jumps, like the rest that does not follow one."""
        flows = sorted(flows, key=lambda flow: flow.sender)
        ranks = np.zeros(len(self.nodes))
        for flow in flows:
            ranks[self.places[flow.sender]] += flow.sums
        jumping = 1 - damping + damping * max(sum(flow.dangling for flow in flows), 0.0)
        return damping * ranks + jumping * (1.0 if self.weight is None else self.weight) / totals.weight

    def out_degree(self) -> np.ndarray:
        degrees = np.zeros(len(self.nodes), np.int64)
        degrees[self.source_places] = self.outgoing.out_degree
        return degrees

    def _start(self) -> np.ndarray:
        return np.full(len(self.nodes), np.nan) if self.start is None else self.start
