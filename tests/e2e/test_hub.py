import json
import os
import signal
import threading
from collections import defaultdict

from rig.replies import Reply, call, fail, say, use

from .base import Case


def line(chat, text, channel="c"):
    return json.dumps({"channel": channel, "chat": chat, "text": text})


def prompts(request):
    return [block["text"] for turn in request.turns[::2] for block in turn["content"] if block["type"] == "text"]


class Hub(Case):
    def hub(self, lines, *flags):
        run = self.finish("hub", "--session-dir", self.rig.sessions, *flags, feed="\n".join(lines), limit=900)
        self.assertEqual((run.code, run.err, self.server.refusals), (0, "", []))
        return [json.loads(reply) for reply in run.out.splitlines()]

    def test_each_message_is_answered_once_and_in_order_and_200_conversations_outlive_a_restart(self):
        each = int(os.environ.get("MESSAGES_PER_CHAT", 25))

        def answer(request):
            said = prompts(request)
            if int(said[-1].split("/")[1]) % 7 == 3:
                return fail(402, "billing_error", said[-1])
            whole = said == [f"{said[0].split('/')[0]}/{i}" for i in range(len(said))]
            return say(said[-1] if whole else "the history is wrong")

        self.server.fallback = answer
        replies = defaultdict(list)
        for numbers in (range(each - 1), [each - 1]):
            for reply in self.hub([line(str(chat), f"{chat}/{i}") for i in numbers for chat in range(200)]):
                replies[reply["chat"]].append(reply.get("text") or "failed " + reply["error"].split()[0])
        expected = {str(chat): [f"{'failed ' * (i % 7 == 3)}{chat}/{i}" for i in range(each)] for chat in range(200)}
        self.assertEqual(dict(replies), expected)

    def test_any_key_gets_a_file_of_its_own_inside_the_folder(self):
        self.server.fallback = lambda request: say(str(len(request.turns)))
        lines = [line(chat, "Hi") for chat in ("../x", "a/b", "A", "a", "k" * 1000, "", "\0", "a:b")] + [
            line("b", "Hi", "c:a")
        ]
        self.assertEqual([reply["text"] for reply in self.hub(lines)], ["1"] * 9)
        names = {str(path.relative_to(self.rig.sessions)).lower() for path in self.rig.root.rglob("*.jsonl")}
        self.assertEqual((len(names), [name for name in names if "/" in name]), (9, []))

    def test_with_ask_a_question_outlives_the_hub_and_a_wrong_id_gets_it_again(self):
        self.server.script += [Reply([use("list_dir"), use("bash", command="touch ran")]), say("As you wish.")]
        (asked,) = self.hub([line("x", "Go")], "--ask")
        self.assertEqual(asked["question"]["input"], {"command": "touch ran"})
        answers = [{"allow": "wrong"}, {"deny": asked["question"]["id"], "text": "NOT-NOW"}]
        wrong, again, done = self.hub([json.dumps({"channel": "c", "chat": "x", **each}) for each in answers], "--ask")
        self.assertEqual(("error" in wrong, again, done["text"]), (True, asked, "As you wish."))
        self.assertIn("NOT-NOW", self.server.requests[-1].results[1]["text"])
        self.assertFalse((self.rig.work / "ran").exists())

    def test_a_bad_line_is_answered_and_stops_nothing(self):
        self.server.script += [say("Fine.")]
        bad = [
            "not json",
            "[" * 100_000,
            "{}",
            '{"channel": [[1]], "chat": "x"}',
            line("x", 5),
            line("x", " "),
            "x" * 5_000_000,
        ]
        replies = self.hub([*bad, "", line("x", "Hi")], "--web")
        self.assertEqual([reply.get("text") for reply in replies if "error" not in reply], ["Fine."])
        self.assertEqual(len(replies), len(bad) + 1)
        self.assertEqual(
            [tool["name"] for tool in self.server.requests[0].body["tools"]][4:],
            ["list_dir", "message", "spawn", "web_search", "web_fetch"],
        )

    def test_a_line_with_very_many_keys_or_a_cut_emoji_is_answered(self):
        self.server.fallback = lambda request: say(prompts(request)[-1])
        wide = json.dumps({**{f"{i:x}": 0 for i in range(290_000)}, "channel": "c", "chat": "wide", "text": "Hi"})
        replies = self.hub([wide, line("cut", "Hi \ud83d")])
        self.assertEqual({reply["chat"]: reply["text"] for reply in replies}, {"wide": "Hi", "cut": "Hi \ufffd"})

    def test_message_speaks_early_and_a_task_reports_back(self):
        answered = threading.Event()

        def answer(request):
            if "spawn" not in [tool["name"] for tool in request.body["tools"]]:
                answered.wait()  # the conversation must not wait for its task
                return say("42")
            if request.results:
                answered.set()
                return say("Started.")
            if len(request.turns) == 1:
                return Reply([use("message", text="On it."), use("spawn", task="Count")])
            return say(prompts(request)[-1])

        self.server.fallback = answer
        replies = self.hub([line("x", "Go")])
        self.assertEqual([reply["text"] for reply in replies], ["On it.", "Started.", "[Background task 1: Count]\n42"])

    def test_a_refused_message_is_taken_back_and_a_paused_answer_is_joined(self):
        self.server.strict = False  # a paused turn ends with the assistant
        self.server.script += [say("No", stop_reason="refusal"), say("One, ", stop_reason="pause_turn"), say("two.")]
        replies = self.hub([line("x", "BAD"), line("x", "GOOD")])
        self.assertEqual([reply.get("text") for reply in replies], [None, "One, two."])
        self.assertEqual(prompts(self.server.requests[1]), ["GOOD"])

    def test_two_hubs_can_take_turns_in_one_conversation(self):
        self.server.fallback = lambda request: say("".join(prompts(request)))
        first, second = (self.start("hub", "--session-dir", self.rig.sessions) for _ in range(2))
        for hub, said in ((first, "A"), (first, "AB"), (second, "ABC"), (first, "ABCD")):
            self.type(hub, line("x", said[-1]))
            self.rig.until(lambda hub=hub, said=said: f'"{said}"' in hub.out, f"the answer {said}")

    def test_sigterm_aborts_and_answers_what_waits(self):
        self.server.script += [call("bash", command="echo $$ >pid; sleep 600")]
        run = self.start("hub")
        self.type(run, "\n".join(line("x", text) for text in "ABC"))
        self.rig.pid_in("pid")
        run.send(signal.SIGTERM)
        self.assertEqual(run.wait().code, 143)
        errors = [json.loads(reply)["error"] for reply in run.out.splitlines()]
        self.assertEqual(errors, ["Aborted by user", *["The hub is shutting down"] * 2])
