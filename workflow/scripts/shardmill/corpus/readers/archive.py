"""zip and tar files, read in place. Each member is read by its own type, in the archive's order."""

import fnmatch
import io
import lzma
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO, Any, BinaryIO

from msgspec.structs import replace

from shardmill.corpus.filetypes import RANDOM_ACCESS, USUAL_NAMES, file_type
from shardmill.corpus.readers import BATCH_BYTES, MAX_ROW_BYTES, Bad, Rows, UnreadableError
from shardmill.corpus.readers.any_type import no_rows, read_as
from shardmill.corpus.shard import FileRange
from shardmill.corpus.streams import BlockReader, open_stream
from shardmill.printable import without_surrogates
from shardmill.wildcards import alternatives

_HIDDEN = re.compile(r"/(?:\.(?!\.?/)|(?i:__macosx|thumbs\.db|desktop\.ini|\$recycle\.bin)/)")
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
_UNKNOWN = Bad(
    "the member is of an unknown type",
    remedy=f"Set `format` to {USUAL_NAMES}, or choose the members with `members`",
)

# Its name, its size, a way to open it, and the share of the archive before and after it, if known.
Member = tuple[str, int, Any, tuple[float, float]]


def read(file: BinaryIO, source: FileRange) -> Iterator[Rows]:
    wanted = re.compile("|".join(map(fnmatch.translate, alternatives(source.members or "*")))).match
    matched = False
    try:
        for name, size, opened, (before, after) in _LISTS[source.archive](file):
            # Some Windows tools write backslashes.
            name = name.replace("\\", "/").removeprefix("./")
            if _HIDDEN.search(f"/{name}/") or not wanted(name):
                continue
            matched, name = True, name if name.isascii() else without_surrogates(name)[0]
            _, kind, compression, archive = file_type(name, source.format)
            kind = "" if archive else kind
            member = replace(source, path=name, format=kind, compression=compression, archive="")
            try:
                with opened() as content:
                    for rows in _member_rows(content, size, member):
                        share = content.tell() / size if size > BATCH_BYTES else 1
                        done = before + (after - before) * share
                        yield Rows(*rows[:3], member, done)
            except UnreadableError as error:
                raise UnreadableError(f"in its member {name}: {error}") from None
    except _DAMAGE as error:
        raise UnreadableError(
            f"it is not a whole {source.archive} file ({error}). Get the file again"
        ) from None
    if source.members and not matched:
        raise UnreadableError(f'no member matches "{source.members}". Mend `members`')


def _member_rows(content: IO[bytes], size: int, member: FileRange) -> Iterator[Rows]:
    if not member.format:
        return iter([Rows([_UNKNOWN])])
    if not size:
        return iter(no_rows(member))
    if member.format in RANDOM_ACCESS:
        if member.compression or size > MAX_ROW_BYTES:
            raise UnreadableError(
                f"{member.format} in an archive is held in memory, so it must be plain and at most "
                f"{MAX_ROW_BYTES >> 20} MiB. Unpack the archive"
            )
        return read_as(io.BytesIO(content.read()), member)
    raw: Any
    if size <= BATCH_BYTES:
        raw = io.BytesIO(content.read())
    else:
        raw = BlockReader(iter(partial(content.read, BATCH_BYTES), b""))
    return read_as(open_stream(raw, member.compression), member)


def _zip_members(file: BinaryIO) -> Iterator[Member]:
    def open_member(info: zipfile.ZipInfo) -> IO[bytes]:
        try:
            return archive.open(info)
        except (RuntimeError, NotImplementedError):  # such as Windows' Deflate64
            raise UnreadableError(
                "it has a password, or a compression that Python lacks. Unpack the archive"
            ) from None

    with zipfile.ZipFile(file) as archive:
        total, done = sum(info.file_size for info in archive.infolist()) or 1, 0
        for info in archive.infolist():
            if b"PK\1\2" in info.comment + info.extra:  # a wrong length hides the entries after it
                raise zipfile.BadZipFile("its list of members is damaged")
            shares = done / total, (done := done + info.file_size) / total
            if not (info.is_dir() or stat.S_ISLNK(info.external_attr >> 16)):
                yield info.filename, info.file_size, partial(open_member, info), shares


def _tar_members(file: BinaryIO) -> Iterator[Member]:
    at_end = False

    class Header(tarfile.TarInfo):
        """tarfile takes a damaged or missing header for the end of the archive."""

        @classmethod
        def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
            nonlocal at_end
            was_at_end, at_end = at_end, False
            try:
                return super().fromtarfile(archive)
            except tarfile.HeaderError as error:
                at_end = isinstance(error, tarfile.EOFHeaderError)  # type: ignore[attr-defined]
                if at_end or (was_at_end and isinstance(error, tarfile.EmptyHeaderError)):  # type: ignore[attr-defined]
                    raise
                raise tarfile.ReadError(error) from None

    # Archives that were joined end to end have zeros between them.
    with tarfile.open(fileobj=file, mode="r|", tarinfo=Header, ignore_zeros=True) as archive:
        while info := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # or it would keep every header
            if info.isreg():
                yield info.name, info.size, partial(archive.extractfile, info), (0, 0)


_LISTS = {"zip": _zip_members, "tar": _tar_members}
