import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

from django.http import StreamingHttpResponse

from portal.storage import store

#: Each download holds about two in memory.
CHUNK_BYTES = 2**19


def stream(file: IO[bytes], size: int) -> StreamingHttpResponse:
    """Under ASGI a FileResponse is read whole into memory; an async iterator is not."""

    async def chunks() -> AsyncIterator[bytes]:
        with file:
            while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
                yield chunk

    headers = {"Content-Length": str(size)}
    return StreamingHttpResponse(chunks(), content_type="application/octet-stream", headers=headers)


def stream_file(path: Path) -> StreamingHttpResponse:
    """Of the store."""
    return stream(*store().open(path))


def attachment(path: Path, name: str) -> StreamingHttpResponse:
    return to_be_saved(stream_file(path), name)


def to_be_saved(response: StreamingHttpResponse, name: str) -> StreamingHttpResponse:
    response["Content-Disposition"] = f'attachment; filename="{name}"'
    return response
