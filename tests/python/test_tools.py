"""Functions as tools."""

from __future__ import annotations

import datetime
import enum
import functools
import sqlite3
from typing import Annotated

import pydantic
import pytest

from mini_agent import Agent, AgentError, Deny, Tool, coding_tools
from rig.replies import Reply, call, say, use


class Level(enum.Enum):
    LOW = "low"
    HIGH = "high"


class Place(pydantic.BaseModel):
    file: str
    line: int


def file_bug(title: str, priority: int = 3) -> str:
    """Record a bug."""
    return f"Filed: {title}, {priority}"


def results_of(server, tool, *calls):
    """What the model is told for each of these inputs of the tool."""
    name = getattr(tool, "name", None) or tool.__name__
    server.script += [Reply([{**use(name), "input": arguments} for arguments in calls]), say("Done.")]
    assert Agent(tools=[tool]).prompt("Go").text == "Done."
    return [(result["text"], result.get("is_error", False)) for result in server.requests[-1].results]


def test_a_function_is_offered_with_its_docstring_and_its_types(server):
    server.script += [call("file_bug", title="Leak"), say("One bug.")]
    assert Agent(tools=[*coding_tools(), file_bug]).prompt("Review").text == "One bug."
    *built_in, ours = server.requests[0].body["tools"]
    assert [tool["name"] for tool in built_in] == ["bash", "read", "write", "edit"]
    assert (ours["description"], ours["input_schema"]["required"]) == ("Record a bug.", ["title"])
    assert ours["input_schema"]["properties"]["priority"].items() >= {"type": "integer", "default": 3}.items()
    assert server.requests[1].results[0]["text"] == "Filed: Leak, 3"


def test_arguments_arrive_as_their_types(server):
    seen = []

    def note(place: Place, level: Level, day: datetime.date, json: tuple[int, int], limit: int | None = 5) -> None:
        seen.append((place, level, day, json, limit))

    given = {"place": {"file": "a", "line": 1}, "level": "high", "day": "2020-02-03", "json": [1, 2]}
    results_of(server, note, given, {**given, "limit": None})
    wanted = (Place(file="a", line=1), Level.HIGH, datetime.date(2020, 2, 3), (1, 2))
    assert seen == [(*wanted, 5), (*wanted, None)]


def test_a_bad_argument_goes_to_the_model_and_the_function_does_not_run(server):
    def tag(name: Annotated[str, pydantic.Field(pattern="^[a-z]+$")], place: Place | None = None) -> str:
        raise SystemExit

    calls = {}, {"name": "A"}, {"name": "a", "place": {"file": "f"}}, {"name": "a", "other": 1}
    texts, are_errors = zip(*results_of(server, tag, *calls), strict=True)
    assert all(are_errors)
    for text, fault in zip(texts, ("name: required", "name: String should", "place.line: Field", "other"), strict=True):
        assert f"- {fault}" in text


def test_an_exception_goes_to_the_model(server):
    def divide(by: int) -> float:
        return 1 / by

    assert results_of(server, divide, {"by": 0}, {"by": 4}) == [
        ("ZeroDivisionError: division by zero", True),
        ("0.25", False),
    ]


def test_what_is_no_string_is_sent_as_json_and_odd_text_as_text(server):
    values = [{"at": Place(file="é", line=2)}, "a\0b\udc80", object()]

    def give(index: int) -> object:
        return values[index]

    as_json, odd, unknown = results_of(server, give, {"index": 0}, {"index": 1}, {"index": 2})
    assert (as_json, odd) == (('{"at":{"file":"é","line":2}}', False), ("a\0b\ufffd", False))
    assert unknown[1] and "Unable to serialize" in unknown[0]


def test_a_method_runs_on_the_callers_thread(server):
    class Database:
        connection = sqlite3.connect(":memory:")  # which refuses any other thread

        def query(self, sql: str) -> list:
            return self.connection.execute(sql).fetchall()

    assert results_of(server, Database().query, {"sql": "select 7"}) == [("[[7]]", False)]
    Database.connection.close()


def test_a_tool_can_be_renamed_and_can_replace_a_built_in_one(server):
    server.script += [call("read", title="x"), say("Done.")]
    Agent(tools=["read", Tool(file_bug, name="read", description="Mine")]).prompt("Go")
    assert [tool["description"] for tool in server.requests[0].body["tools"]] == ["Mine"]
    assert server.requests[1].results[0]["text"] == "Filed: x, 3"


def test_what_cannot_be_a_tool_is_refused_at_once():
    with pytest.raises(TypeError, match="'values' by name"):
        Agent(tools=[lambda *values: ""])
    with pytest.raises(TypeError, match="must be a function"):
        Agent(tools=[functools.partial(file_bug, priority=1)])  # the model could change what it has bound
    with pytest.raises(AgentError, match='already a tool with the name "file_bug"'):
        Agent(tools=[file_bug, file_bug])
    with pytest.raises(TypeError, match="tools must be a list"):
        Agent(tools="read")
    with pytest.raises(AgentError, match='"grep", which is not built in'):
        Agent(tools=["grep"])


def test_only_the_types_of_parameters_must_be_known(server):
    class Local: ...

    def find(limit: float = float("inf")) -> Local:
        return str(limit)

    def take(value: Local) -> None: ...

    assert results_of(server, find, {}) == [("inf", False)]
    with pytest.raises(TypeError, match=r"tool take .* 'Local'"):
        Tool(take)


def test_a_tool_can_turn_its_call_down(server):
    def guard() -> Deny:
        return Deny("Not that one")

    assert results_of(server, guard, {}) == [("Not that one", True)]
