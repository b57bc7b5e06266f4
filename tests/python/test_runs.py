"""Runs without asyncio: results, errors, events, approval, pauses and undo."""

import pickle
import threading

import pydantic
import pytest

from mini_agent import Agent, AgentError, Defer, Deny, SubAgent, is_aborted
from rig.replies import call, fail, say


class Verdict(pydantic.BaseModel):
    class Reason(pydantic.BaseModel):
        text: str

    ready: bool
    reasons: list[Reason]

    @pydantic.model_validator(mode="after")
    def has_a_reason(self):
        if not self.reasons:
            raise ValueError("give a reason")
        return self


GOOD = '{"ready": false, "reasons": [{"text": "It leaks"}]}'


def test_options_reach_the_request(rig, server):
    server.script += [say("Hi é.")]
    agent = Agent(model="m", api_key="k", base_url=server.url, system_prompt="Be brief", tools=["read"])
    result = agent.prompt("Hello 🙂", attachments=[rig.file("note.txt", "attached words")])
    request = server.requests[0]
    assert (request.body["model"], request.headers["x-api-key"]) == ("m", "k")
    assert "Hello 🙂" in request.history and "attached words" in request.history
    assert (result.text, result.reason, result.usage) == ("Hi é.", "completed", agent.usage)
    assert [message["role"] for message in agent.messages] == ["user", "assistant"]


def test_bad_input_is_named_and_nothing_is_sent():
    with pytest.raises(AgentError, match=r"`options\.modle` is unknown"):
        Agent(modle="m")
    with pytest.raises(TypeError, match="the type set"):
        Agent(headers=set())
    with pytest.raises(AgentError, match="not UTF-8"):
        Agent(session="\udc80.jsonl")
    agent = Agent()
    for text, complaint in (("a\0b", "NUL"), ("\udc80", "not UTF-8"), (" ", "empty")):
        with pytest.raises(AgentError, match=complaint):
            agent.prompt(text)
    with pytest.raises(TypeError, match="got NoneType"):
        agent.prompt(None)


def test_a_failed_run_raises_with_the_fields_of_its_error(server):
    server.script += [fail(401, "authentication_error", "Bad key"), say("Now.")]
    agent = Agent()
    agent.follow_up("Later")
    with pytest.raises(AgentError, match=r"Bad key \(HTTP 401") as raised:
        agent.prompt("Hi")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.kind, error.status, error.type, error.request_id) == ("auth", 401, "authentication_error", "req_test")
    assert (error.result.reason, error.result.undelivered) == ("error", ["Later"])
    assert agent.resume().text == "Now."


def test_a_model_is_the_answer_and_its_validators_reach_the_model(server):
    server.script += [say('{"ready": true, "reasons": [{}]}'), say('{"ready": true, "reasons": []}'), say(GOOD)]
    agent = Agent()
    assert agent.prompt("Ready?", answer=Verdict).answer.reasons == [Verdict.Reason(text="It leaks")]
    assert "reasons.0.text: Field required" in server.requests[1].history
    assert "give a reason" in server.requests[2].history
    server.script += [say("[1]")] * 3
    with pytest.raises(AgentError, match="no valid answer") as raised:
        agent.prompt("Names?", answer=list[str])
    assert raised.value.kind == "bad_reply"


def test_none_can_be_an_answer_but_a_run_that_asks_for_none_has_no_answer(server):
    server.script += [say("null"), say("7")]
    agent = Agent()
    assert agent.prompt("Which line?", answer=int | None).answer is None
    with pytest.raises(ValueError, match="again to resume"):
        _ = agent.resume().answer


def test_an_abort_reaches_the_agent_that_a_tool_runs(rig, server):
    def ask_other() -> str:
        threading.Thread(target=lambda: (rig.pid_in("pid"), agent.abort())).start()
        return Agent().prompt("Inner").text

    server.script += [call("ask_other"), call("bash", command="echo $$ >pid; sleep 600")]
    agent = Agent(tools=[ask_other])
    with pytest.raises(AgentError, match="bort"):
        agent.prompt("Outer")
    assert not is_aborted()


def test_events_can_be_iterated_and_the_run_waits_for_the_loop(server):
    server.script += [call("bash", command="echo hi"), say("Turned.")]
    agent = Agent()
    stream, types, text = agent.stream("Go"), [], ""
    for event in stream:
        types.append(event.type)
        if event.type == "tool_call_start":
            agent.steer("Turn left")
        if event.type == "text_delta":
            text += event.data["text"]
    assert (types[0], types[-1], text, stream.result.text) == ("agent_start", "agent_end", "Turned.", "Turned.")
    assert "Turn left" in server.requests[1].history
    with pytest.raises(ValueError, match="only once"):
        list(stream)


def test_leaving_the_loop_aborts_the_run(rig, server):
    server.script += [call("bash", command="touch made"), say("Next.")]
    agent = Agent()
    for event in agent.stream("Go"):
        if event.type == "tool_call_start":
            break
    assert agent.prompt("Something else").text == "Next."
    assert not (rig.work / "made").exists()


def test_other_threads_run_meanwhile_and_can_abort(rig, server):
    server.script += [call("bash", command="echo $$ >pid; sleep 600")]
    agent, kinds = Agent(), []

    def meanwhile():
        rig.pid_in("pid")
        try:
            agent.prompt("Me too")
        except AgentError as error:
            kinds.append(error.kind)
        agent.abort()

    thread = threading.Thread(target=meanwhile)
    thread.start()
    with pytest.raises(AgentError) as raised:
        agent.prompt("Go")
    thread.join()
    assert (kinds, raised.value.kind) == (["busy"], "aborted")


@pytest.mark.parametrize(
    ("verdict", "told"), [(True, "Wrote"), (False, "The call was denied"), (Deny("Not now"), "denied: Not now")]
)
def test_approve_decides_and_sees_the_diff(rig, server, verdict, told):
    server.script += [call("write", path="f", content="new text\n"), say("Done.")]
    asked = []
    Agent(approve=lambda call: asked.append(call) or verdict).prompt("Go")
    assert told in server.requests[1].results[0]["text"]
    assert (rig.work / "f").exists() == (verdict is True)
    assert (asked[0].name, asked[0].input["path"], "new text" in asked[0].preview) == ("write", "f", True)


@pytest.mark.parametrize(("approve", "error"), [(lambda _: "no", TypeError), (lambda _: 1 / 0, ZeroDivisionError)])
def test_a_broken_approve_runs_nothing_and_raises(rig, server, approve, error):
    server.script += [call("bash", command="touch made")]
    with pytest.raises(error):
        Agent(approve=approve).prompt("Go")
    assert not (rig.work / "made").exists()


def test_a_sub_agent_waits_for_an_approval_that_another_agent_gives(server):
    deployed = []

    def deploy(version: str) -> str:
        deployed.append(version)
        return "Live"

    def open_agent():
        helper = SubAgent("delegate", "Ask a helper", tools=[deploy], approve=lambda _: Defer({"ticket": 7}))
        return Agent(tools=[helper], session="chat.jsonl")

    server.script += [call("delegate", task="Ship it"), call("deploy", version="2")]
    with open_agent() as agent:
        result = agent.prompt("Release", answer=Verdict)
    (waiting,) = result.waiting
    assert (result.paused, waiting.name, waiting.parents[0].name) == (True, "deploy", "delegate")
    assert (waiting.input, waiting.details, deployed) == ({"version": "2"}, {"ticket": 7}, [])
    with pytest.raises(ValueError, match="paused"):
        _ = result.answer

    server.script += [say("Shipped."), say(GOOD)]
    with open_agent() as agent:
        assert (agent.waiting, agent.session_file.name) == ([waiting], "chat.jsonl")
        agent.allow(waiting.id)
        assert (agent.resume(answer=Verdict).answer.ready, deployed) == (False, ["2"])


def test_a_deferred_call_is_answered_or_denied_later(server):
    def ask_user(question: str) -> Defer:
        return Defer()

    server.script += [call("ask_user", question="Colour?"), call("ask_user", question="Size?"), say("Done.")]
    agent = Agent(tools=[ask_user])
    agent.answer(agent.prompt("Go").waiting[0].id, {"colour": "blue"})
    agent.deny(agent.resume().waiting[0].id, "Enough")
    assert [event.type for event in agent.stream()][-1] == "agent_end"
    told = [request.results[0]["text"] for request in server.requests[1:]]
    assert told == ['{"colour":"blue"}', "The call was denied: Enough"]


def test_a_command_is_undone_and_redone(rig, server):
    file = rig.file("project/f", b"old\r\n")
    server.script += [call("bash", command="echo new >f"), say("Done.")]
    agent = Agent(folder=file.parent, undo=True)
    agent.prompt("Change it")
    assert (agent.undo(dry_run=True).restored, file.read_bytes()) == (["f"], b"new\n")
    assert (agent.undo().prompt, file.read_bytes(), agent.messages) == ("Change it", b"old\r\n", [])
    file.write_text("mine")
    with pytest.raises(AgentError) as raised:
        agent.redo()
    assert (raised.value.kind, file.read_text()) == ("conflict", "mine")
    assert (agent.redo(force=True).restored, file.read_bytes()) == (["f"], b"new\n")


def test_older_messages_are_summarised_on_request(server):
    server.script += [say("word " * 1000), say("Two.")]
    agent = Agent(compaction={"keep_messages": 2})
    agent.prompt("First")
    agent.prompt("Second")
    agent.compact()
    assert "SUMMARY-OF-EARLIER-WORK" in str(agent.messages[0])
