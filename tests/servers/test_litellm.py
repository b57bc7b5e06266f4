import http.server
import json
import secrets
import sys
import threading
from pathlib import Path

from local_model import models, servers

from .base import OnServer, needs_real_model, real_model


class ChatCompletions(http.server.BaseHTTPRequestHandler):
    """An OpenAI-style server whose model reads note.txt, and then repeats the result."""

    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][-1]
        if last["role"] == "tool":
            deltas, reason = [{"content": "It says: "}, {"content": str(last["content"])}], "stop"
        else:
            start = {"index": 0, "id": "call.1", "type": "function", "function": {"name": "read", "arguments": ""}}
            rest = [{"index": 0, "function": {"arguments": piece}} for piece in ('{"path": ', '"note.txt"}')]
            deltas, reason = [{"tool_calls": [piece]} for piece in (start, *rest)], "tool_calls"
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for delta, finish in [({"role": "assistant"}, None), *((delta, None) for delta in deltas), ({}, reason)]:
            choice = {"index": 0, "delta": delta, "finish_reason": finish}
            chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


class LiteLLM(OnServer):
    def proxy_for(self, url):
        route = {"model": "hosted_vllm/model", "api_base": f"{url}/v1"}
        config = self.rig.file(
            "../litellm.yaml", json.dumps({"model_list": [{"model_name": "local", "litellm_params": route}]})
        )
        server = servers.Server(servers.free_port(), f"sk-{secrets.token_hex(32)}")
        command = [Path(sys.executable).with_name("litellm"), "--config", config, "--host", "127.0.0.1"]
        command += ["--port", server.port, "--telemetry", "False"]
        # It would fetch these two lists when it starts.
        env = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
        env["LITELLM_MASTER_KEY"] = server.key
        return self.enterContext(servers.running("LiteLLM", command, env, server, "/health/liveliness"))

    def test_a_tool_call_goes_through_to_an_openai_style_server(self):
        upstream = self.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), ChatCompletions))
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        self.addCleanup(upstream.shutdown)
        self.calls_a_tool(self.proxy_for(f"http://127.0.0.1:{upstream.server_port}"))

    @needs_real_model
    def test_a_real_model_calls_a_tool(self):
        upstream = self.enterContext(servers.llama_cpp(real_model(), *models.server_flags(models.DEFAULT)))
        self.calls_a_tool(self.proxy_for(upstream.url))
