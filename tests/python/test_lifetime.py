"""Closing, collecting, Ctrl-C and the end of the process."""

import gc
import signal
import weakref

import pytest

from mini_agent import Agent, AgentError
from rig.replies import call, say
from rig.rig import alive

SLEEP = "echo $$ >pid; sleep 600"


def test_a_session_is_free_once_its_agent_is_closed_or_dropped(server):
    agent = Agent(session="chat.jsonl")
    with pytest.raises(AgentError) as raised:
        Agent(session="chat.jsonl")
    assert raised.value.kind == "busy"
    agent.close()
    with pytest.raises(AgentError, match="closed"):
        agent.prompt("Hi")
    server.script += [say("One."), say("Two.")]
    gc.disable()
    try:
        Agent(session="chat.jsonl").prompt("First")
        list(Agent(session="chat.jsonl").stream("Second"))
        assert len(Agent(session="chat.jsonl").messages) == 4
    finally:
        gc.enable()


def test_an_agent_whose_tool_leads_back_to_it_is_collected(server):
    class Owner:
        def __init__(self):
            self.agent = Agent(tools=[self.fail], session="chat.jsonl")

        def fail(self) -> None:
            raise ValueError

    server.script += [call("fail"), say("Done.")]
    owner = Owner()
    owner.agent.prompt("Go")
    reference = weakref.ref(owner)
    del owner
    gc.collect()
    assert reference() is None
    Agent(session="chat.jsonl").close()


def test_an_agent_can_be_closed_by_its_tool_or_in_the_middle_of_a_stream(server):
    def close() -> None:
        agent.close()

    server.script += [call("close")]
    agent = Agent(tools=[close], session="chat.jsonl")
    with pytest.raises(AgentError, match="bort"):
        agent.prompt("Go")

    agent = Agent(session="chat.jsonl")
    events = iter(agent.stream("Go"))
    assert next(events).type == "agent_start"
    agent.close()
    Agent(session="chat.jsonl").close()
    with pytest.raises(AgentError, match="bort"):
        next(events)


INTERRUPTED = """
import asyncio, os, pathlib, sys, time
import mini_agent

def hang() -> None:
    pathlib.Path("pid").write_text("0\\n")
    time.sleep(600)

agent = mini_agent.Agent(tools=["bash", hang])
try:
    asyncio.run(agent.prompt_async("Go")) if sys.argv[1] == "async" else agent.prompt("Go")
except KeyboardInterrupt:
    print(agent.resume().text)
"""


@pytest.mark.parametrize(("mode", "tool"), [("plain", "bash"), ("async", "bash"), ("plain", "hang")])
def test_ctrl_c_aborts_the_run_and_the_agent_goes_on(rig, server, start_program, mode, tool):
    server.script += [call("bash", command=SLEEP) if tool == "bash" else call("hang"), say("Resumed.")]
    run = start_program(INTERRUPTED, mode)
    pid = rig.pid_in("pid")
    run.send(signal.SIGINT)
    assert (run.wait().code, run.out, run.err, alive(pid)) == (0, "Resumed.\n", "", False)


LEAVES_EARLY = """
import pathlib, threading, time
import mini_agent

def work():
    try:
        mini_agent.Agent().prompt("Go")
    except mini_agent.AgentError:
        pass

unread = iter(mini_agent.Agent().stream("Never"))
next(unread)
threading.Thread(target=work, daemon=True).start()
while not pathlib.Path("go").exists():
    time.sleep(0.01)
"""


def test_pythons_exit_ends_the_runs_and_their_commands(rig, server, start_program):
    server.script += [call("bash", command=SLEEP)]
    run = start_program(LEAVES_EARLY)
    pid = rig.pid_in("pid")
    rig.file("go", "")
    assert (run.wait().code, run.err, alive(pid)) == (0, "", False)


NEVER_ANSWERS = """
import asyncio, atexit, threading
import mini_agent

def approve(call):
    is_asked.set()
    threading.Event().wait()

atexit.register(lambda: print(len(agent.messages)))
is_asked = threading.Event()
agent = mini_agent.Agent(approve=approve)
threading.Thread(target=asyncio.run, args=[agent.prompt_async("Go")], daemon=True).start()
is_asked.wait()
"""


def test_a_hook_that_blocks_does_not_hold_up_the_exit_whose_handlers_can_use_the_agent(server, start_program):
    server.script += [call("bash", command="true")]
    run = start_program(NEVER_ANSWERS).wait()
    assert (run.code, run.out, run.err) == (0, "2\n", "")


MANY = """
import ctypes, gc, os, sys, threading
import mini_agent

class MallocInfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t), ("rest", ctypes.c_size_t * 2)]

mallinfo2 = ctypes.CDLL(None).mallinfo2
mallinfo2.restype = MallocInfo

def echo(text: str) -> str:
    return text

tool = mini_agent.Tool(echo)

def held_after(count):
    for number in range(count):
        agent = mini_agent.Agent(tools=["bash", tool], approve=lambda call: True)
        agent.prompt("Go") if number % 2 else list(agent.stream("Go"))
    del agent
    gc.collect()
    return len(os.listdir("/proc/self/fd")), threading.active_count(), sys.getallocatedblocks(), mallinfo2().in_use

print(*(after - before for before, after in zip(held_after(200), held_after(10_000))))
"""


def test_ten_thousand_agents_leave_nothing_behind(server, start_program):
    server.strict = False
    server.fallback = lambda request: say("Done.") if b"tool_result" in request.raw else call("echo", text="Hi")
    run = start_program(MANY).wait(110)
    assert run.code == 0, run.err
    descriptors, threads, python_blocks, c_bytes = map(int, run.out.split())
    assert (descriptors, threads) == (0, 0)
    # The least that each agent could leak is one of Python's blocks, or 32 bytes of the C heap.
    assert python_blocks < 10_000 / 10
    assert c_bytes < 10_000 * 32 / 2
