from pathlib import Path

from local_model import servers

from .base import OnServer, needs_real_model, real_model, tiny_model

# Ollama takes tools only if the template mentions them.
TEMPLATE = "{{ if .Tools }}{{ end }}{{ range .Messages }}<|{{ .Role }}|>{{ .Content }}\n{{ end }}<|assistant|>"


class Ollama(OnServer):
    def serve(self, model, template, parameters=""):
        modelfile = f'FROM "{model}"\nTEMPLATE """{template}"""\n{parameters}'
        return self.enterContext(servers.ollama(self.rig.home, modelfile, OLLAMA_CONTEXT_LENGTH="4096"))

    def test_streams_and_resumes(self):
        self.streams_and_resumes(self.serve(tiny_model(), TEMPLATE))

    def test_a_prompt_that_it_cuts_gets_a_warning_and_the_session_goes_on(self):
        server = self.serve(tiny_model(), TEMPLATE)
        (warning,) = self.prompt(server, "some more words " * 2700)["warning"]
        self.assertIn("OLLAMA_CONTEXT_LENGTH", warning["message"])
        self.prompt(server, "Go on", "--context-window", "4096")

    @needs_real_model
    def test_a_real_model_calls_a_tool(self):
        template = Path(__file__).with_name("smollm2.gotmpl").read_text()
        self.calls_a_tool(self.serve(real_model(), template, "PARAMETER temperature 0\n"))
