"""A second opinion on replies: Anthropic's Python SDK assembles the same streams."""

import json
import random
import shutil

import anthropic

from e2e.base import Case
from rig.replies import Reply, event

PIECES = ["a", " ", "word", "\n", '"', "\\", "}}", '"text":"', "é", "世界", "🙂", "\u2028", "\t"]
COUNTS = ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]


class Stream:
    """The events of one random reply."""

    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        usage = {name: dice.randrange(900) for name in COUNTS}
        message = {"id": "m", "type": "message", "role": "assistant", "model": "served", "content": [], "usage": usage}
        self.events = [{"type": "message_start", "message": message}]
        self.kinds = set()
        for index in range(dice.randrange(7)):
            start, deltas = dice.choice(self.BLOCKS)(self, f"id{index}")
            self.kinds |= {start["type"], *(delta["type"] for delta in deltas)}
            self.events.append({"type": "content_block_start", "index": index, "content_block": start})
            for delta in deltas:
                self.events += [{"type": "ping"}] * (dice.random() < 0.1)
                self.events.append({"type": "content_block_delta", "index": index, "delta": delta})
            self.events.append({"type": "content_block_stop", "index": index})
        ending = {"stop_reason": dice.choice(["end_turn", "stop_sequence", "max_tokens", "pause_turn"])}
        if dice.random() < 0.3:
            ending["container"] = {"id": f"box{seed}", "expires_at": "2030-01-01T00:00:00Z"}
        usage = {name: dice.choice([None, dice.randrange(900)]) for name in COUNTS} | {"output_tokens": seed}
        self.events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]

    def words(self):
        return "".join(self.dice.choices(PIECES, k=self.dice.randrange(6)))

    def some(self, kind, field):
        return [{"type": kind, field: self.words()} for _ in range(self.dice.randrange(5))]

    def value(self, depth):
        if depth == 0:
            return self.dice.choice([self.words(), 7, -2.5, 10**15, True, None])
        if self.dice.random() < 0.3:
            return [self.value(self.dice.randrange(depth)) for _ in range(self.dice.randrange(3))]
        return {self.words(): self.value(self.dice.randrange(depth)) for _ in range(self.dice.randrange(4))}

    def text(self, _id):
        deltas = self.some("text_delta", "text")
        for _ in range(self.dice.randrange(3)):
            source = {"type": "web_search_result_location", "url": "u", "title": "t", "encrypted_index": "i"}
            citation = {"type": "citations_delta", "citation": {**source, "cited_text": self.words()}}
            deltas.insert(self.dice.randint(0, len(deltas)), citation)
        return {"type": "text", "text": self.words()}, deltas

    def thinking(self, block_id):
        signature = {"type": "signature_delta", "signature": f"signed-{block_id}"}
        return {"type": "thinking", "thinking": "", "signature": ""}, [
            *self.some("thinking_delta", "thinking"),
            signature,
        ]

    def call(self, block_id):
        start = self.dice.choice(
            [
                {"type": "tool_use", "name": "unknown"},
                {"type": "tool_use", "name": "unknown", "caller": {"type": "code_execution_20250825", "tool_id": "s"}},
                {"type": "server_tool_use", "name": "web_search"},
                {"type": "mcp_tool_use", "name": "look", "server_name": "mine"},
            ]
        )
        whole = json.dumps({"k": self.value(3)}, ensure_ascii=self.dice.random() < 0.5) * (self.dice.random() < 0.9)
        cuts = sorted(self.dice.choices(range(len(whole) + 1), k=4))
        pieces = [whole[begin:end] for begin, end in zip([0, *cuts], [*cuts, None], strict=True)]
        return {**start, "id": block_id, "input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in pieces]

    def whole_block(self, block_id):
        found = {"type": "web_search_result", "url": "u", "title": self.words(), "encrypted_content": "c"}
        return self.dice.choice(
            [
                {"type": "redacted_thinking", "data": block_id},
                {"type": "web_search_tool_result", "tool_use_id": block_id, "content": [found]},
                {"type": "mcp_tool_result", "tool_use_id": block_id, "is_error": False, "content": self.words()},
                {"type": "container_upload", "file_id": block_id},
            ]
        ), []

    def compaction(self, block_id):
        delta = {"type": "compaction_delta", "content": self.words(), "encrypted_content": block_id}
        return {"type": "compaction", "content": None, "encrypted_content": None}, [delta]

    BLOCKS = (text, thinking, call, whole_block, compaction)


class SecondOpinion(Case):
    def test_random_streams_give_the_message_that_the_sdk_assembles(self):
        self.server.strict = False
        client = self.enterContext(anthropic.Anthropic(base_url=self.server.url, api_key="none", max_retries=0))
        kinds = set()
        for seed in range(300):
            stream = Stream(seed)
            kinds |= stream.kinds
            self.server.script += [Reply([], wire=lambda _, s=stream: map(event, s.events))] * 2
            with client.beta.messages.stream(
                model="m", max_tokens=1, messages=[{"role": "user", "content": "Hi"}]
            ) as reply:
                theirs = reply.get_final_message().to_dict(mode="json", warnings=False)
            self.finish("mini-agent", "--max-turns", "1", "--session-dir", self.rig.sessions, "Hi")
            (saved,) = self.rig.sessions.glob("*.jsonl")
            entries = map(json.loads, saved.read_bytes().split(b"\n")[:-1])
            entry = next(entry for entry in entries if entry["type"] == "assistant")
            shutil.rmtree(self.rig.sessions)

            for block in theirs["content"]:  # what the SDK adds of its own
                block.pop("parsed_output", None)
                if block.get("citations", True) is None:
                    del block["citations"]
            expected = {name: theirs[name] for name in ("content", "stop_reason", "model")}
            expected["usage"] = {name: theirs["usage"][name] for name in COUNTS}
            expected["container"] = (theirs.get("container") or {}).get("id")
            ours = {"container": None, **entry["data"], "model": entry["model"]}
            self.assertEqual({name: ours[name] for name in expected}, expected, f"seed {seed}")
        self.assertEqual(len(kinds), 16)
