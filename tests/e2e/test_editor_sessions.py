"""What the user of an editor sees and can choose."""

import json
import threading

from rig.replies import Reply, call, fail, say, use

from .editor import Editor, EditorCase


def text_of(call_view):
    return call_view["content"][0]["content"]["text"]


def current_values(answer):
    return {option["id"]: option["currentValue"] for option in answer["result"]["configOptions"]}


class Seeing(EditorCase):
    def test_a_command_and_its_output_are_fenced_and_a_failure_shows(self):
        command = "printf '__init__.py\\n```\\n\\033[2J'\nexit 3"
        editor = Editor(self)
        editor.prompt(call("bash", command=command), say("Done."))
        (question,) = editor.sent("session/request_permission")
        self.assertEqual(text_of(question["toolCall"]), f"````\n{command}\n````\n")
        (shown,) = editor.calls()
        self.assertEqual(shown["status"], "failed")
        self.assertEqual(text_of(shown), "````\n__init__.py\n```\nExit code: 3\n````\n")

    def test_a_call_shows_while_it_is_written_and_fails_if_its_reply_breaks_off(self):
        gate = threading.Event()
        self.addCleanup(gate.set)
        broken = Reply([use("write", path="f", content="x" * 900)], wire=lambda events: [*events[:5], gate.wait])
        editor = Editor(self)
        request = editor.begin(broken, call("write", path="f", content="x"), say("Done."))
        editor.until(editor.calls, "the call")
        gate.set()
        editor.answer(request)
        states = [(shown["title"], shown["status"]) for shown in editor.calls()]
        self.assertEqual(states, [("write", "failed"), ("write f", "completed")])
        self.assertIn("Retry 1", str(editor.updates("agent_thought_chunk")))

    def test_retries_warnings_and_summaries_are_notices_where_those_are_offered(self):
        self.rig.file("AGENTS.md", b"caf\xe9")
        editor = Editor(self, "--context-window", "10000", offers={"session": {"notices": {}, "compaction": {}}})
        editor.prompt(fail(529, "overloaded_error", "BUSY"), say("x" * 60_000, piece=60_000), text="TITLE\nmore")
        for _ in range(2):
            editor.prompt(say("Ok."))
        self.assertRegex(str(editor.updates("notice")), "AGENTS.md is not UTF-8.*Retry 1.*BUSY")
        self.assertEqual([each["status"] for each in editor.updates("compaction_update")], ["in_progress", "completed"])
        self.assertEqual(editor.updates("agent_thought_chunk"), [])
        self.assertEqual([each["title"] for each in editor.updates("session_info_update")], ["TITLE ..."])
        self.assertEqual(max((each["used"], each["size"]) for each in editor.updates("usage_update")), (10000, 10000))

    def test_a_missing_or_wrong_key_says_what_to_set(self):
        for editor, script in (
            (Editor(self, ANTHROPIC_BASE_URL=""), []),
            (Editor(self), [fail(401, "authentication_error", "No.")]),
        ):
            error = editor.prompt(*script)["error"]
            self.assertEqual(error["code"], -32000)
            self.assertIn("set ANTHROPIC_API_KEY", error["message"])


class Choosing(EditorCase):
    def test_each_mode_asks_about_what_it_says(self):
        editor = Editor(self)
        for mode, questions, files in (("ask", 2, 2), ("accept-edits", 3, 4), ("read-only", 3, 4)):
            self.assertEqual(current_values(editor.choose("mode", mode))["mode"], mode)
            editor.prompt(call("write", path=mode, content=""), call("bash", command=f"touch {mode}2"), say("Done."))
            asked = len(editor.sent("session/request_permission"))
            self.assertEqual((asked, len(list(self.rig.work.iterdir()))), (questions, files))
        self.assertEqual(editor.choose("mode", "no-ask")["error"]["code"], -32602)
        self.assertEqual(self.finish("mini-agent", "--acp", "--no-ask").code, 2)

    def test_the_sandbox_adds_a_mode_without_questions(self):
        editor = Editor(self, "--sandbox")
        self.assertEqual(editor.ask("session/set_mode", sessionId=editor.id, modeId="no-ask")["result"], {})
        if "The sandbox needs" in str(editor.prompt(call("bash", command="touch in ../out"), say("Done."))):
            self.skipTest("this system has no Landlock, or one that is too old")
        self.assertEqual(editor.sent("session/request_permission"), [])
        self.assertEqual([(self.rig.work / name).exists() for name in ("in", "../out")], [True, False])

    def test_model_and_effort_reach_the_request(self):
        editor = Editor(self, "--model", "first", "--models", "second,third")
        self.assertEqual(editor.choose("model", "unlisted")["error"]["code"], -32602)
        editor.choose("model", "second")
        for effort, sent in (("low", {"effort": "low"}), ("default", None)):
            editor.choose("effort", effort)
            editor.prompt(say("Ok."))
            body = self.server.requests[-1].body
            self.assertEqual((body["model"], body.get("output_config")), ("second", sent))

    def test_a_loaded_session_keeps_its_model_and_a_stricter_mode_but_no_wider_one(self):
        for chosen, loaded in (("read-only", "read-only"), ("accept-edits", "ask")):
            first = Editor(self, "--model", "first", "--models", "second")
            first.prompt(say("Ok."))
            first.choose("mode", chosen)
            first.choose("model", "second")
            first.close()
            values = current_values(Editor(self, "--model", "first", "--models", "second").load(first.id))
            self.assertEqual((values["mode"], values["model"]), (loaded, "second"))

    def test_a_load_keeps_a_mode_that_is_chosen_before_or_during_it(self):
        editor = Editor(self, "--accept-edits")
        editor.choose("mode", "ask")
        self.assertEqual(current_values(editor.load(editor.id))["mode"], "ask")
        editor.prompt(say("Ok."))
        editor.request("session/load", sessionId=editor.id, cwd=str(self.rig.work), mcpServers=[])
        editor.choose("mode", "read-only")
        editor.prompt(call("write", path="f", content=""), say("Denied."))
        self.assertFalse((self.rig.work / "f").exists())


class Sessions(EditorCase):
    def test_a_load_waits_for_the_session_to_close(self):
        editor = Editor(self)
        editor.begin(call("bash", command="trap '' TERM; touch began; sleep 600"))
        editor.until((self.rig.work / "began").exists, "the command")
        editor.request("session/close", sessionId=editor.id)
        self.assertIn("result", editor.load(editor.id))

    def test_a_chat_without_a_prompt_is_neither_saved_nor_listed(self):
        editor = Editor(self)
        editor.choose("mode", "read-only")
        self.assertEqual(editor.prompt(text=" ")["error"]["code"], -32602)
        self.assertIn("result", editor.load(editor.id))
        self.assertEqual(editor.ask("session/list")["result"], {"sessions": []})
        self.assertEqual(list(self.rig.home.rglob("*.jsonl")), [])

    def test_the_command_line_goes_on_with_an_editors_session_and_asks_as_it_did(self):
        editor = Editor(self)
        editor.prompt(say("FROM-THE-EDITOR"))
        editor.close()
        self.server.script += [call("bash", command="touch ran"), say("Denied.")]
        self.finish("mini-agent", "-c", "More")
        self.assertIn("FROM-THE-EDITOR", self.server.requests[-1].history)
        self.assertIn("no terminal", self.results()[0])

    def test_a_session_in_the_folder_of_the_third_release_is_listed_and_loaded(self):
        entry = {"id": "a", "type": "user", "data": {"content": "OLD", "folder": str(self.rig.work)}}
        self.rig.file("../home/.local/state/mini-agent/sessions/acp/old.jsonl", json.dumps(entry) + "\n")
        editor = Editor(self)
        for params in ({}, {"cwd": str(self.rig.work)}):
            (listed,) = editor.ask("session/list", **params)["result"]["sessions"]
            self.assertEqual((listed["sessionId"], listed["title"]), ("old", "OLD"))
        editor.load("old")
        self.assertEqual(editor.updates("user_message_chunk")[0]["content"]["text"], "OLD")

    def test_a_prompt_waits_for_the_one_that_was_just_cancelled(self):
        editor = Editor(self)
        first = editor.begin(call("bash", command="trap '' TERM; touch began; sleep 600"))
        editor.until((self.rig.work / "began").exists, "the command")
        editor.cancel()
        self.assertEqual(editor.prompt(say("Ok."))["result"], {"stopReason": "end_turn"})
        self.assertEqual(editor.answer(first)["result"], {"stopReason": "cancelled"})

    def test_a_refused_prompt_leaves_the_context_and_can_still_be_undone(self):
        editor = Editor(self)
        editor.prompt(call("write", path="earlier", content=""), say("Done."))
        answer = editor.prompt(
            call("write", path="refused", content=""), say("", stop_reason="refusal"), text="DECLINED"
        )
        self.assertEqual(answer["result"], {"stopReason": "refusal"})
        editor.prompt(say("Ok."))
        self.assertNotIn("DECLINED", self.server.requests[-1].history)
        editor.close()
        for left in (["earlier", "refused"], ["earlier"], []):
            self.assertEqual(self.finish("mini-agent", "--undo").code, 0)
            self.assertEqual(sorted(path.name for path in self.rig.work.iterdir()), left)
