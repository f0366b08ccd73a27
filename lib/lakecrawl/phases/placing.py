"""Put rows in exactly the partition that we choose."""

from functools import cache

from pyspark.sql import DataFrame
from pyspark.sql import functions as F


def place(rows: DataFrame, number_column: str, count: int) -> DataFrame:
    return rows.repartition(count, F.element_at(F.lit(partition_keys(count)), F.col(number_column) + 1))


@cache
def partition_keys(count: int) -> list[int]:
    """Spark places rows by Murmur3 hash, so find an integer that hashes to each partition."""
    keys: dict[int, int] = {}
    key = 0
    while len(keys) < count:
        state = _rotate(42 ^ (_rotate(key * 0xCC9E2D51, 15) * 0x1B873593), 13) * 5 + 0xE6546B64 ^ 4
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
            state &= 0xFFFFFFFF
            state = (state ^ state >> shift) * factor
        keys.setdefault(((state ^ 2**31) - 2**31) % count, key)
        key += 1
    return [keys[partition] for partition in range(count)]


def _rotate(value: int, bits: int) -> int:
    value &= 0xFFFFFFFF
    return (value << bits | value >> (32 - bits)) & 0xFFFFFFFF
