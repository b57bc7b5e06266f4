"""A typed answer: its schema for the library, and pydantic's check of what the model has written."""

from __future__ import annotations

from typing import Any

from ._callbacks import faults_in
from ._values import Json


class AnswerReader:
    def __init__(self, wanted: Any) -> None:
        import pydantic

        self._adapter = pydantic.TypeAdapter(wanted)
        self.schema: Json = self._adapter.json_schema()
        self.values: tuple[Any, ...] = ()  # the newest answer that was valid, once there is one

    def check(self, json: bytes) -> str:
        """Returns what the model is to be told, or "" for a valid answer."""
        from pydantic import ValidationError

        try:
            self.values = (self._adapter.validate_json(json),)
        except ValidationError as error:
            return faults_in(error)
        return ""
