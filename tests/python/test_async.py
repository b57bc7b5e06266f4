"""Runs under asyncio."""

import asyncio
import contextvars
import gc
import threading
import time

import pytest

from mini_agent import Agent, AgentError, is_aborted
from rig.replies import call, say
from rig.rig import alive

user = contextvars.ContextVar("user")


def test_async_tools_run_on_the_loop_and_plain_ones_do_not_block_it(server):
    server.script += [call("on_loop"), call("beside_loop"), say("[1, 2]")]

    async def main():
        loop, loop_has_turned = asyncio.get_running_loop(), threading.Event()
        user.set("ann")

        async def on_loop() -> str:
            return f"{asyncio.get_running_loop() is loop} {user.get()}"

        def beside_loop() -> str:
            loop.call_soon_threadsafe(loop_has_turned.set)
            return f"{loop_has_turned.wait(60)} {user.get()}"

        async def approve(_call):
            return True

        return await Agent(tools=[on_loop, beside_loop], approve=approve).prompt_async("Go", answer=list[int])

    assert asyncio.run(main()).answer == [1, 2]
    assert [request.results[0]["text"] for request in server.requests[1:]] == ["True ann", "True ann"]


def test_an_async_tool_works_without_await_and_its_exception_goes_to_the_model(server):
    async def fetch() -> str:
        await asyncio.sleep(0)
        raise KeyError("gone")

    server.script += [call("fetch"), say("Done.")]
    Agent(tools=[fetch]).prompt("Go")
    assert server.requests[1].results[0]["text"] == "KeyError: 'gone'"


def test_many_agents_run_at_once(server):
    count = 50
    server.fallback = lambda request: say("Done.") if request.results else call("meet")

    async def main():
        barrier = asyncio.Barrier(count)

        async def meet() -> int:
            return await barrier.wait()

        return await asyncio.gather(*(Agent(tools=[meet]).prompt_async("Go") for _ in range(count)))

    assert [result.text for result in asyncio.run(main())] == ["Done."] * count


def test_cancelling_the_task_ends_the_command_and_the_run_can_be_resumed(rig, server):
    server.script += [call("bash", command="echo $$ >pid; sleep 600"), say("Stopped.")]

    async def main():
        agent = Agent()
        task = asyncio.create_task(agent.prompt_async("Go"))
        pid = await asyncio.to_thread(rig.pid_in, "pid")
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not alive(pid)
        assert (await agent.resume_async()).text == "Stopped."

    asyncio.run(main())


@pytest.mark.parametrize(
    ("how", "error"), [("cancel", asyncio.CancelledError), ("abort", AgentError), ("close", AgentError)]
)
def test_an_async_tool_is_cancelled_and_cleans_up_before_the_run_ends(server, how, error):
    server.script += [call("hang")]

    async def main():
        has_begun, cleaned = asyncio.Event(), []

        async def hang() -> None:
            has_begun.set()
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0)
                cleaned.append(True)

        agent = Agent(tools=[hang])
        task = asyncio.create_task(agent.prompt_async("Go"))
        await has_begun.wait()
        getattr(task if how == "cancel" else agent, how)()
        with pytest.raises(error):
            await task
        assert cleaned

    asyncio.run(main())


def test_the_next_prompt_works_at_once_after_leaving_async_for(rig, server):
    server.script += [call("bash", command="touch made"), say("Next.")]

    async def main():
        agent = Agent()
        async for event in agent.stream("Go"):
            if event.type == "tool_call_start":
                break
        stream = agent.stream("Something else")
        texts = [event.data["text"] async for event in stream if event.type == "text_delta"]
        assert ("".join(texts), stream.result.text) == ("Next.", "Next.")

    asyncio.run(main())
    assert not (rig.work / "made").exists()


def test_a_plain_tool_learns_of_a_cancel_and_its_result_is_kept(server):
    server.script += [call("work")]
    has_begun = threading.Event()

    def work() -> str:
        has_begun.set()
        while not is_aborted():
            time.sleep(0.001)
        return "Deployed to one host of two"

    async def main():
        agent = Agent(tools=[work])
        task = asyncio.create_task(agent.prompt_async("Go"))
        await asyncio.to_thread(has_begun.wait)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert agent.messages[-1]["content"][0]["content"] == "Deployed to one host of two"

    asyncio.run(main())


def test_prompt_inside_a_loop_says_why_it_cannot_await_a_hook(server):
    async def approve(_call):
        return True

    async def main():
        with pytest.raises(RuntimeError, match="prompt_async"):
            Agent(approve=approve).prompt("Go")

    server.script += [call("bash", command="true")]
    asyncio.run(main())


def test_runs_that_have_failed_can_be_collected_in_any_order():
    async def main():
        agent = Agent()
        for _ in range(50):
            with pytest.raises(AgentError):
                await asyncio.wait_for(agent.prompt_async(" "), 60)

    asyncio.run(main())
    gc.collect()
