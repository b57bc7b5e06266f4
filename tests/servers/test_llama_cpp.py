import os
import shutil

from local_model import models, servers

from .base import OnServer, needs_real_model, real_model, tiny_model


class LlamaCpp(OnServer):
    def test_streams_and_resumes(self):
        self.streams_and_resumes(self.enterContext(servers.llama_cpp(tiny_model())))

    def test_16_long_prompts_in_one_session_are_all_answered(self):
        server = self.enterContext(servers.llama_cpp(tiny_model()))
        for round_number in range(int(os.environ.get("ROUNDS", "2"))):
            flags = ["--context-window", "8192"] if round_number % 2 else []
            runs = [self.prompt(server, f"Prompt {i}: " + "some more words " * 120, *flags) for i in range(16)]
            self.assertTrue(any("compaction" in events for events in runs))
            shutil.rmtree(self.rig.sessions)

    @needs_real_model
    def test_a_real_model_calls_a_tool(self):
        self.calls_a_tool(self.enterContext(servers.llama_cpp(real_model(), *models.server_flags(models.DEFAULT))))
