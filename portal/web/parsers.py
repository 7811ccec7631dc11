import json
from collections.abc import Mapping
from typing import IO, Any

from pydantic_core import from_json
from rest_framework.exceptions import ParseError
from rest_framework.parsers import JSONParser


class StrictJSONParser(JSONParser):
    """Python's own parser passes on half a surrogate pair and 1e999, and overflows on deep nesting."""

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        try:
            data = from_json(stream.read())
            json.dumps(data, allow_nan=False)
        except ValueError as error:
            raise ParseError(f"The JSON cannot be used: {error}.") from None
        return data
