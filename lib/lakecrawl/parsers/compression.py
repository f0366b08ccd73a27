"""Open a compressed file by its magic bytes, whatever its name."""

import bz2
import gzip
import lzma
import sys
import zlib
from typing import IO, Any

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# What a read raises when the file is cut off or damaged.
READ_ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)

# zlib-ng's gzip is quicker, but it reads far ahead, and loses that much of a file that is cut off.
_OPENERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}


def decompressed(file: IO[bytes]) -> Any:
    """A stream of what a gzip, bzip2, xz or zstd file holds. Any other file is returned as it is."""
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    return next((opener(file) for magic, opener in _OPENERS.items() if start.startswith(magic)), file)
