import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

from django.http import StreamingHttpResponse

CHUNK_BYTES = 2**20


def stream_file(path: Path) -> StreamingHttpResponse:
    """Under ASGI a FileResponse is read whole into memory; an async iterator is not."""
    size = path.stat().st_size
    file = path.open("rb")

    async def chunks() -> AsyncIterator[bytes]:
        with file:
            while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
                yield chunk

    headers = {"Content-Length": str(size)}
    return StreamingHttpResponse(chunks(), content_type="application/octet-stream", headers=headers)


def attachment(path: Path, name: str) -> StreamingHttpResponse:
    response = stream_file(path)
    response["Content-Disposition"] = f'attachment; filename="{name}"'
    return response
