"""What the tests on real servers share."""

import functools
import json
import os
import subprocess
import unittest
from pathlib import Path

from e2e.base import BUILD, Case
from local_model import models
from local_model.packages import MODEL_TOOLS

needs_real_model = unittest.skipUnless(os.environ.get("REAL"), "REAL=1 downloads a real model and tests with it")


@functools.cache
def tiny_model():
    path = BUILD / "tiny.gguf"
    subprocess.run([MODEL_TOOLS.get(), Path(__file__).with_name("tiny_model.py"), path], check=True)
    return path


def real_model():
    return models.get(models.DEFAULT)


class OnServer(Case):
    def prompt(self, server, text, *flags):
        """Runs one prompt on the test's session, which must succeed. Returns the data of its events by type."""
        fixed = ["--base-url", server.url, "--model", "local", "--session-dir", self.rig.sessions, "--json"]
        run = self.finish(
            "mini-agent",
            *fixed,
            "--tools",
            "read",
            "--no-context",
            *flags,
            "-",
            feed=text,
            limit=600,
            ANTHROPIC_API_KEY=server.key,
        )
        self.assertEqual(run.code, 0, run.err)
        events = {}
        for event in map(json.loads, run.out.splitlines()):
            events.setdefault(event["type"], []).append(event["data"])
        return events

    def reply_to(self, server, text, *flags):
        """The last reply, whose text must have been streamed."""
        events = self.prompt(server, text, *flags)
        reply = events["message"][-1]
        said = "".join(block.get("text", "") for block in reply["content"])
        self.assertTrue("".join(delta["text"] for delta in events.get("text_delta", [])).endswith(said))
        self.assertNotIn("retry", events)
        return {**reply, "text": said, "input": sum(reply["usage"].values()) - reply["usage"]["output_tokens"]}

    def streams_and_resumes(self, server):
        replies = [self.reply_to(server, f"Prompt number {i} " * 10) for i in range(8)]
        self.assertTrue(any(reply["text"] for reply in replies))  # the model may stop before its first word
        self.assertGreater(replies[-1]["input"], replies[0]["input"] + 7 * 150)

    def calls_a_tool(self, server, *flags):
        self.rig.file("note.txt", "The code word is marzipan.\n")
        reply = self.reply_to(server, "Read note.txt and tell me the code word.", "--max-turns", "4", *flags)
        self.assertIn("marzipan", reply["text"].lower())
