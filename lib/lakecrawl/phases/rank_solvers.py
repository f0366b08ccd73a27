"""Two ways to run the PageRank kernel: on the driver, and over blocks in Spark."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from lakecrawl.phases.placing import partition_keys
from lakecrawl.phases.rank_kernel import Block, Flow, Hints, Outgoing, Targets, Totals, index_edges

RANKS = "id BIGINT, rank DOUBLE, in_degree BIGINT, out_degree BIGINT"
PARCELS = "key INT, parcel BINARY"
PACKED_EDGES = 2**21
TO_DRIVER = -1


def _ranks_batch(block: Block, ranks: np.ndarray) -> pa.RecordBatch:
    columns = {"id": block.nodes, "rank": ranks, "in_degree": block.in_degree, "out_degree": block.out_degree()}
    return pa.record_batch(columns)


def _arrays(table: pa.Table | pa.RecordBatch) -> list[np.ndarray]:
    return [column.to_numpy(zero_copy_only=False) for column in table.columns]


class OnDriver:
    """`edges` has distinct `source` and `target` ids; `hints` has `id`, `start` and `weight`."""

    def __init__(self, edges: DataFrame, hints: DataFrame | None, *, damping: float, personalised: bool) -> None:
        self._spark, self._damping = edges.sparkSession, damping
        outgoing, incoming = index_edges(0, 1, *_arrays(edges.toArrow()))
        hinted = [Hints(*_arrays(hints.toArrow()))] if hints else []
        self._block = Block.assemble(0, outgoing, incoming, hinted, personalised=personalised)
        self.totals = self._block.totals()
        self._ranks = self._block.first_ranks(self.totals)

    def iterate(self) -> float:
        """Return how much the ranks changed, in all."""
        before = self._ranks
        self._ranks = self._block.receive(list(self._block.send(before)), self.totals, self._damping)
        return float(np.abs(self._ranks - before).sum())

    def ranks(self) -> DataFrame:
        return self._spark.createDataFrame(pa.table(_ranks_batch(self._block, self._ranks)), RANKS)


@dataclass
class _Edges:
    sources: np.ndarray
    targets: np.ndarray


class InSpark:
    """Blocks stay where they are, and only flows are shuffled. Each iteration is one job, and cuts the lineage."""

    def __init__(
        self, edges: DataFrame, hints: DataFrame | None, *, damping: float, personalised: bool, blocks: int
    ) -> None:
        self._count, self._damping = blocks, damping
        indexed = self._step(edges.mapInArrow(partial(_split, _Edges, blocks), PARCELS), partial(_index, blocks))
        if hints:
            indexed = indexed.union(hints.mapInArrow(partial(_split, Hints, blocks), PARCELS))
        assembled = self._step(indexed, partial(_assemble, personalised)).localCheckpoint(eager=False)
        self.totals: Totals = sum(self._reports(assembled), Totals())
        self._blocks = self._placed(assembled).localCheckpoint()
        self._mail = self._step(self._blocks, partial(_begin, self.totals), placed=True)

    def iterate(self) -> float:
        self._mail = self._with_blocks(partial(_iterate, self.totals, self._damping)).localCheckpoint(eager=False)
        return sum(self._reports(self._mail))

    def ranks(self) -> DataFrame:
        return self._joined().mapInArrow(_finish, RANKS)

    def _placed(self, parcels: DataFrame) -> DataFrame:
        return parcels.where(f"key != {TO_DRIVER}").repartition(self._count, "key")

    def _joined(self) -> DataFrame:
        mail = self._placed(self._mail).groupBy("key").agg({"parcel": "collect_list"}).toDF("key", "mail")
        return self._blocks.join(mail.hint("shuffle_hash"), "key")

    def _with_blocks(self, work: "Work") -> DataFrame:
        return self._joined().mapInArrow(partial(_run, work, self._count), PARCELS)

    def _step(self, parcels: DataFrame, work: "Work", *, placed: bool = False) -> DataFrame:
        return (parcels if placed else self._placed(parcels)).mapInArrow(partial(_run, work, self._count), PARCELS)

    @staticmethod
    def _reports(parcels: DataFrame) -> list[Any]:
        return [pickle.loads(row.parcel) for row in parcels.where(f"key = {TO_DRIVER}").collect()]


# Given a block's number and its parcels, yields parcels, each with the number of the block that it is for.
Work = Callable[[int, list[Any]], Iterable[tuple[int, Any]]]


def _parcel(count: int, number: int, value: Any) -> pa.RecordBatch:
    key = TO_DRIVER if number == TO_DRIVER else partition_keys(count)[number]
    return pa.record_batch({"key": pa.array([key], pa.int32()), "parcel": pa.array([pickle.dumps(value, 5)])})


def _unpack(batches: Iterator[pa.RecordBatch]) -> dict[int, list[Any]]:
    parcels: dict[int, list[Any]] = {}
    for batch in batches:
        for row, key in enumerate(batch["key"].to_pylist()):
            packed = [batch["parcel"][row], *(batch["mail"][row].values if "mail" in batch.schema.names else ())]
            parcels.setdefault(key, []).extend(pickle.loads(value.as_buffer()) for value in packed)
    return parcels


def _run(work: Work, count: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for key, parcels in _unpack(batches).items():
        for number, value in work(partition_keys(count).index(key), parcels):
            yield _parcel(count, number, value)


def _split(kind: type, count: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Rows travel to their block as whole arrays, which Spark shuffles far quicker than rows."""

    def parcels(held: list[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        columns = _arrays(pa.Table.from_batches(held))
        numbers = (columns[0] % count).astype(np.uint16 if count < 2**16 else np.int32)
        order = np.argsort(numbers, kind="stable")
        for number, rows in enumerate(np.split(order, np.cumsum(np.bincount(numbers, minlength=count))[:-1])):
            yield _parcel(count, number, kind(*(column[rows] for column in columns)))

    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + batch.num_rows) >= PACKED_EDGES:
            yield from parcels(held)
            held, size = [], 0
    if held:
        yield from parcels(held)


def _of(kind: type, parcels: list[Any]) -> list[Any]:
    return [parcel for parcel in parcels if isinstance(parcel, kind)]


def _index(count: int, number: int, parcels: list[_Edges]) -> Iterator[tuple[int, Any]]:
    sources, targets = np.concatenate([p.sources for p in parcels]), np.concatenate([p.targets for p in parcels])
    parcels.clear()
    outgoing, incoming = index_edges(number, count, sources, targets)
    yield number, outgoing
    yield from enumerate(incoming)


def _assemble(personalised: bool, number: int, parcels: list[Any]) -> Iterator[tuple[int, Any]]:
    [outgoing] = _of(Outgoing, parcels)
    block = Block.assemble(number, outgoing, _of(Targets, parcels), _of(Hints, parcels), personalised=personalised)
    yield number, block
    yield TO_DRIVER, block.totals()


def _begin(totals: Totals, number: int, parcels: list[Block]) -> Iterator[tuple[int, Any]]:
    ranks = parcels[0].first_ranks(totals)
    yield number, ranks
    yield from enumerate(parcels[0].send(ranks))


def _iterate(totals: Totals, damping: float, number: int, parcels: list[Any]) -> Iterator[tuple[int, Any]]:
    block, [before] = parcels[0], _of(np.ndarray, parcels)
    ranks = block.receive(_of(Flow, parcels), totals, damping)
    yield number, ranks
    yield from enumerate(block.send(ranks))
    yield TO_DRIVER, float(np.abs(ranks - before).sum())


def _finish(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for parcels in _unpack(batches).values():
        yield _ranks_batch(parcels[0], *_of(np.ndarray, parcels))
