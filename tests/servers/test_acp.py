"""--acp, driven by the official Python SDK."""

import asyncio
import base64
import functools
import threading

import acp

from e2e.base import Case
from rig.replies import Reply, call, fail, say, text, use
from rig.rig import alive

from .editor import connected

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def asynchronous(test):
    return functools.wraps(test)(lambda self: asyncio.run(asyncio.wait_for(test(self), 120)))


async def ask(agent, session, words="Go"):
    blocks = [{"type": "text", "text": words}] if isinstance(words, str) else words
    request = acp.schema.PromptRequest.model_validate({"sessionId": session, "prompt": blocks})
    return (await agent.prompt(session, request.prompt)).stop_reason


class Acp(Case):
    async def new(self, agent, folder=None, **more):
        return (await agent.new_session(str(folder or self.rig.work), **more)).session_id

    @asynchronous
    async def test_a_session_streams_asks_and_is_replayed_whole_after_a_restart(self):
        path = self.rig.file("a.c", "int a;\nint z;\n")
        thinking = {"type": "thinking", "thinking": "Hmm.", "signature": "s"}
        calls = [use("read", path="a.c", offset=2), use("edit", path="a.c", old_text="a;", new_text="b;")]
        calls += [
            use("bash", command="echo one; until [ -e go ]; do sleep 0.01; done"),
            use("write", path="n", content="x"),
        ]
        self.server.script += [
            Reply([thinking, text("Looking."), *({**each, "id": "same"} for each in calls)]),
            say("Done."),
        ]
        async with connected(self) as (agent, editor):
            session = await self.new(agent)
            editor.choices = ["allow_once", "allow_once", "reject_once"]
            running = asyncio.create_task(ask(agent, session, "Fix it"))
            await asyncio.to_thread(self.rig.until, lambda: "one\\n" in str(editor.calls()[2:]), "the output")
            self.assertEqual(editor.calls()[2]["status"], "in_progress")
            self.rig.file("go", "")
            self.assertEqual(await running, "end_turn")
            self.assertEqual((editor.text(), editor.text("agent_thought_chunk")), ("Looking.Done.", "Hmm."))
            live = editor.calls()
            diff = [{"type": "diff", "path": str(path), "oldText": "int a;\nint z;\n", "newText": "int b;\nint z;\n"}]
            self.assertEqual((editor.questions[0]["content"], live[1]["content"]), (diff, diff))
            self.assertEqual(live[0]["locations"], [{"path": str(path), "line": 2}])
            states = [("read", "completed"), ("edit", "completed"), ("execute", "completed"), ("edit", "failed")]
            self.assertEqual([(each["kind"], each["status"]) for each in live], states)
            self.assertGreater(editor.updates("usage_update")[-1]["used"], 0)

        self.server.script += [say("x" * 40_000), say("More."), say("Again.")]
        async with connected(self, "--context-window", "10000") as (agent, editor):
            await agent.load_session(str(self.rig.work), session)
            self.assertEqual([(each["kind"], each["status"]) for each in editor.calls()], states)
            self.assertEqual(editor.calls()[1]["content"][0]["newText"], "b;")
            for words in ("A", "B"):
                await ask(agent, session, words)
            self.assertTrue(self.server.summaries)
        async with connected(self) as (agent, editor):
            (listed,) = (await agent.list_sessions(cwd=str(self.rig.work))).sessions
            self.assertEqual((listed.session_id, listed.title), (session, "Fix it"))
            self.assertEqual((await agent.list_sessions(cwd="/elsewhere")).sessions, [])
            await agent.load_session(str(self.rig.work), session)
            self.assertEqual(editor.text("user_message_chunk"), "Fix itAB")
            await agent.close_session(session)
            for attempt in (ask(agent, session), agent.load_session(str(self.rig.work), f"../sessions/{session}")):
                with self.assertRaises(acp.RequestError) as raised:
                    await attempt
                self.assertEqual(raised.exception.code, -32002)

    @asynchronous
    async def test_sessions_run_at_once_in_folders_of_their_own_and_always_is_remembered(self):
        meet = "touch here; until [ -e ../one/here -a -e ../two/here ]; do sleep 0.01; done"
        self.server.fallback = lambda request: call("bash", command=meet) if len(request.turns) < 5 else say("Ok.")
        async with connected(self) as (agent, editor):
            editor.choices = ["allow_always"] * 2
            servers = [acp.schema.McpServerStdio(name="s", command="/bin/false", args=[], env=[])]
            folders = [self.rig.file(f"{name}/f", "").parent for name in ("one", "two")]
            sessions = [await self.new(agent, folder, mcp_servers=servers) for folder in folders]
            self.assertEqual(await asyncio.gather(*(ask(agent, each) for each in sessions)), ["end_turn"] * 2)
            self.assertEqual((len(editor.calls()), len(editor.questions)), (4, 2))
        self.assertIn("MCP", (self.rig.root / "errors").read_text())

    @asynchronous
    async def test_each_kind_of_block_and_each_end_of_a_run(self):
        blocks = [
            {"type": "text", "text": "See"},
            {"type": "resource_link", "name": "a b.c", "uri": "file:///p/a%20b.c"},
            {"type": "resource", "resource": {"uri": "file:///p/b.c", "text": "int EMBEDDED;"}},
            {"type": "resource", "resource": {"uri": "file:///p/c.c", "blob": base64.b64encode(b"BLOB!").decode()}},
            {"type": "image", "mimeType": "image/png", "data": PNG},
        ]
        self.server.script += [say("Cut", stop_reason="max_tokens"), call("read", path="f")]
        self.server.script += [fail(401, "authentication_error", "BAD-KEY"), say("", stop_reason="refusal"), say("Ok.")]
        async with connected(self, "--max-turns", "1") as (agent, _):
            session = await self.new(agent)
            self.assertEqual(await ask(agent, session, blocks), "max_tokens")
            for part in ("/p/a b.c", "int EMBEDDED;", "BLOB!", PNG):
                self.assertIn(part.encode(), self.server.requests[0].raw)
            self.assertEqual(await ask(agent, session), "max_turn_requests")
            with self.assertRaisesRegex(acp.RequestError, "BAD-KEY"):
                await ask(agent, session)
            self.assertEqual(await ask(agent, session, "DECLINED"), "refusal")
            await agent.load_session(str(self.rig.work), session)
            await ask(agent, session)
            self.assertNotIn("DECLINED", self.server.requests[-1].history)

    @asynchronous
    async def test_the_editors_buffers_are_the_workspace_apart_from_what_it_cannot_hold(self):
        link = self.rig.root / "link"
        link.symlink_to(self.rig.work)
        saved, outside = self.rig.file("a.c", "saved\n"), self.rig.file("../outside", "OUTSIDE")
        legacy = self.rig.file("old.c", b"caf\xe9 = 1\n")
        self.rig.file("shot.png", base64.b64decode(PNG))
        calls = [
            use("edit", path="a.c", old_text="unsaved", new_text="edited"),
            use("write", path="sub/new", content="N"),
        ]
        calls += [
            use("read", path="shot.png"),
            use("read", path=str(outside)),
            use("edit", path="old.c", old_text="1", new_text="2"),
        ]
        self.server.script += [Reply(calls), say("Done.")]
        async with connected(self, files=True) as (agent, editor):

            async def types_meanwhile():
                editor.buffers[f"{link}/a.c"] += "more\n"
                return "allow_once"

            editor.buffers, editor.choices = {f"{link}/a.c": "unsaved\n"}, [types_meanwhile]
            await ask(agent, await self.new(agent, link))
            self.assertEqual(editor.buffers, {f"{link}/a.c": "edited\nmore\n"})
            self.assertEqual((link / "sub/new").read_text(), "N")
            # What was typed meanwhile leaves the edit the same, so there is one question for each change.
            self.assertEqual([q["content"][0].get("oldText") for q in editor.questions[:2]], ["unsaved\n", None])
        self.assertEqual((saved.read_text(), legacy.read_bytes()), ("saved\n", b"caf\xe9 = 2\n"))
        self.assertRegex(self.server.requests[1].raw.decode(), "image/png.*OUTSIDE")

    @asynchronous
    async def test_cancel_works_in_a_request_a_command_a_question_and_a_wait_for_a_file(self):
        go_on = threading.Event()
        self.addCleanup(go_on.set)
        self.server.script += [
            say("Never", wire=lambda events: [go_on.wait]),
            call("bash", command="echo $$ >pid; sleep 600"),
        ]
        self.server.script += [
            call("bash", command="touch ran"),
            call("read", path="slow"),
            call("bash", command="touch ran"),
            say("Ok."),
        ]
        async with connected(self, files=True) as (agent, editor):
            session = await self.new(agent)
            editor.buffers, editor.choices = (
                {str(self.rig.work / "slow"): None},
                ["allow_once", editor.hold, "cancelled"],
            )
            moments = [
                lambda: asyncio.to_thread(self.rig.until, lambda: self.server.requests, "the request"),
                lambda: asyncio.to_thread(self.rig.pid_in, "pid"),
                editor.holding.wait,
                editor.holding.wait,
            ]
            for moment in moments:
                running = asyncio.create_task(ask(agent, session))
                await moment()
                editor.holding.clear()
                await agent.cancel(session)
                self.assertEqual(await running, "cancelled")
                self.assertIn("result", editor.lines("from-agent")[-1])
            self.assertEqual([await ask(agent, session) for _ in "12"], ["cancelled", "end_turn"])
            self.assertEqual([each["status"] for each in editor.calls()], ["failed"] * 4)
        self.assertFalse(alive(self.rig.pid_in("pid")) or (self.rig.work / "ran").exists())

    @asynchronous
    async def test_a_replay_names_a_pdf_and_shows_no_replaced_file_as_new(self):
        self.rig.file("f", "old")
        self.server.script += [call("read", path="f"), call("write", path="f", content="new"), say("Done.")]
        pdf = {"uri": "file:///p/plan.pdf", "blob": base64.b64encode(b"%PDF-1.4").decode()}
        async with connected(self) as (agent, _):
            session = await self.new(agent)
            await ask(agent, session, [{"type": "resource", "resource": pdf}])
        async with connected(self) as (agent, editor):
            await agent.load_session(str(self.rig.work), session)
            self.assertIn("plan.pdf", editor.text("user_message_chunk"))
            self.assertIn("Wrote 3 bytes", editor.calls()[1]["content"][0]["content"]["text"])

    @asynchronous
    async def test_a_second_edit_keeps_the_first_if_the_editor_only_reads(self):
        path = self.rig.file("f", "saved")
        self.server.script += [*(call("edit", path="f", old_text=c, new_text=c.upper()) for c in "ab"), say("Done.")]
        async with connected(self, files=True, writes=False) as (agent, editor):
            editor.buffers = {str(path): "a b"}
            await ask(agent, await self.new(agent))
        self.assertEqual(path.read_text(), "A B")

    @asynchronous
    async def test_a_write_that_is_cancelled_may_have_taken_effect(self):
        self.server.script += [call("edit", path="f", old_text="unsaved", new_text="SLOW")]
        async with connected(self, files=True) as (agent, editor):
            editor.buffers = {str(self.rig.work / "f"): "unsaved"}
            session = await self.new(agent)
            running = asyncio.create_task(ask(agent, session))
            await editor.holding.wait()
            await agent.cancel(session)
            self.assertEqual(await running, "cancelled")
            self.assertIn("may have written", str(editor.calls()[0]["content"]))

    @asynchronous
    async def test_choices_and_notices_are_as_the_schema_has_them(self):
        self.server.script += [fail(529, "overloaded_error", "BUSY"), call("write", path="f", content=""), say("Ok.")]
        async with connected(self, "--models", "other") as (agent, editor):
            session = await self.new(agent)
            await agent.set_session_mode(session_id=session, mode_id="read-only")
            for option, value in (("model", "other"), ("mode", "accept-edits")):
                await agent.set_config_option(session_id=session, config_id=option, value=value)
            await ask(agent, session)
            self.assertEqual((editor.questions, self.server.requests[-1].body["model"]), ([], "other"))
            kinds = ("config_option_update", "current_mode_update", "session_info_update", "notice")
            self.assertEqual(tuple(update["sessionUpdate"] for update in editor.updates(*kinds)), kinds)
