"""Reads tar and zip archives, and verifies the checksums that tarfile and DuckDB skip."""

import gzip
import lzma
import os
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import IO, NamedTuple

from cloudenvs.errors import InputError

ARCHIVE_SUFFIX = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz))?)$", re.IGNORECASE)
ENTRY_BYTES = 512  # counted for each file, so that a size limit bounds their number too
MAX_TAR_PADDING_BYTES = 16 * 2**20

_ZIP_DIRECTORY_SIGNATURE = b"PK\x01\x02"  # starts each record of the central directory
_DECODING_ERRORS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    UnicodeDecodeError,
    RuntimeError,
)


class Entry(NamedTuple):
    """A file on disk or in an archive, whose path then leads through the archive."""

    path: PurePath
    open: Callable[[], IO[bytes] | None]


@contextmanager
def translate_decoding_errors(file: Path) -> Iterator[None]:
    """Raise `InputError` for `file` in place of a decompressor's error."""
    try:
        yield
    except _DECODING_ERRORS as error:
        cause = str(error).partition("\n")[0].rstrip(":.")
        raise InputError(f"Cannot read {file}: it is corrupt or truncated ({cause}).") from error


def verify_gzip(file: Path) -> int:
    """Return the uncompressed size of `file`, verifying the CRC and length of a `.gz`."""
    if file.suffix.lower() != ".gz":
        return file.stat().st_size
    with translate_decoding_errors(file), gzip.open(file) as stream:
        return stream.seek(0, os.SEEK_END)


def iterate_entries(file: Path, count_bytes: Callable[[int], None]) -> Iterator[Entry]:
    """Yield `file` or its members, having passed each size to `count_bytes` as early as it is known."""
    path = file.parent.resolve() / file.name
    if not ARCHIVE_SUFFIX.search(file.name):
        count_bytes(file.stat().st_size)
        yield Entry(path, lambda: file.open("rb"))
    elif file.suffix.lower() == ".zip":
        with zipfile.ZipFile(file) as zipped:
            items = [item for item in zipped.infolist() if not item.is_dir()]
            for item in items:
                count_bytes(item.file_size)
                zipped.open(item).close()  # compares the name's two copies: a corrupt name would be skipped
            if any(_ZIP_DIRECTORY_SIGNATURE in item.comment for item in zipped.infolist()):
                raise zipfile.BadZipFile("a member's comment length is corrupt, which hides later members")
            yield from (Entry(path / item.filename, partial(zipped.open, item)) for item in items)
    else:
        with tarfile.open(file) as tar:
            for member in tar:
                if member.isfile():
                    count_bytes(member.size)
                    yield Entry(path / member.name, partial(tar.extractfile, member))
                elif not member.isdir():
                    raise InputError(
                        f"{path / member.name} is a link or a device. Archive regular files only."
                    )
            # tarfile takes a corrupt or missing header for the end, and stops before the compressor's CRC.
            padding = tar.fileobj.read(MAX_TAR_PADDING_BYTES)
            if not 0 < padding.count(0) == len(padding) < MAX_TAR_PADDING_BYTES:
                raise tarfile.ReadError("no end-of-archive marker after the last readable member")


def matches_patterns(path: PurePath, patterns: Sequence[str]) -> bool:
    """Return whether `path` matches one of the lower-case `patterns`, and is no hidden or lock file."""
    return not path.name.startswith((".", "~$")) and any(map(PurePath(path.name.lower()).match, patterns))


@contextmanager
def extract_archives(files: Sequence[Path], patterns: Sequence[str], max_gb: float) -> Iterator[list[Path]]:
    """Yield `files`, with each archive replaced by temporary copies of its members that match `patterns`.

    At most `max_gb` are extracted. An `InputError` raised in the block names the member, not its copy.
    """
    member_paths: dict[Path, PurePath] = {}  # by temporary copy
    extracted_bytes = 0

    def count_bytes(size: int) -> None:
        nonlocal extracted_bytes
        extracted_bytes += size + ENTRY_BYTES
        if extracted_bytes > max_gb * 1e9:
            raise InputError(f"{file} extracts to over {max_gb} GB, which is the limit. Load a part.")

    def extract_members(archive: Path, directory: str) -> list[Path]:
        copies = []
        with translate_decoding_errors(archive):
            for entry in iterate_entries(archive, count_bytes):
                if matches_patterns(entry.path, patterns) and (source := entry.open()):
                    if archive.with_name(entry.path.name) in files:
                        raise InputError(
                            f"{entry.path} is there both compressed and extracted. Load one of them."
                        )
                    copy = Path(directory, f"{len(member_paths)}-{entry.path.name}")
                    with source, copy.open("wb") as target:
                        shutil.copyfileobj(source, target)
                    member_paths[copy] = entry.path
                    copies.append(copy)
        if not copies:
            raise InputError(f"The archive {archive} has no file named {' or '.join(patterns)}.")
        return sorted(copies, key=member_paths.__getitem__)

    with TemporaryDirectory(prefix="cloudenvs-") as directory:
        paths = []
        for file in files:
            paths += extract_members(file, directory) if ARCHIVE_SUFFIX.search(file.name) else [file]
        try:
            yield paths
        except InputError as error:
            message = str(error)
            for copy, member_path in member_paths.items():
                message = message.replace(str(copy), str(member_path))
            error.args = (message,)
            raise
