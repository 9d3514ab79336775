"""A local HTTP server that speaks the chat-completions protocol."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    body: dict | bytes
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0


@dataclass
class Request:
    body: dict
    headers: dict
    path: str
    time: float

    @property
    def text(self):
        return self.body["messages"][-1]["content"]

    @property
    def aspects(self):
        """From the instructions, so that it works with no response format too."""
        line = next(line for line in self.body["messages"][0]["content"].splitlines() if line.startswith("観点: "))
        return line.removeprefix("観点: 「").removesuffix("」").split("」、「")


def completion(content, finish_reason="stop", refusal=None, delay=0):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    usage = {"prompt_tokens": 100, "completion_tokens": 20}
    return Reply({"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}, delay=delay)


def answer(request, stars, evidence=None, delay=0):
    """`stars` is one star for every aspect, or a star by aspect."""
    stars = stars if isinstance(stars, dict) else dict.fromkeys(request.aspects, stars)
    evidence = request.text[:6] if evidence is None else evidence
    judgements = {aspect: {"evidence": evidence, "mentioned": True, "star": star} for aspect, star in stars.items()}
    return completion(json.dumps(judgements), delay=delay)


def error(status, code=None, type=None, headers=None):
    body = {"error": {"message": "prose that may quote the key or the text", "type": type, "code": code}}
    return Reply(body, status, headers or {})


def by_keyword(request):
    return answer(request, 1 if "最悪" in request.text else 5)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, *_):
        """Clients that time out or are killed hang up on purpose."""


class FakeLLM:
    """Set `respond` to a function from a Request to a Reply."""

    def __init__(self, respond=by_keyword):
        self.respond = respond
        self.requests = []
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                headers = {name.lower(): value for name, value in self.headers.items()}
                request = Request(body, headers, self.path, time.monotonic())
                outer.requests.append(request)
                reply = outer.respond(request)
                time.sleep(reply.delay)
                data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
                self.send_response(reply.status)
                for name, value in {
                    "Content-Type": "application/json",
                    "Content-Length": len(data),
                    **reply.headers,
                }.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        self._server = _Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.environment = {"HYOBAN_LLM_MODEL": "stand-in", "HYOBAN_LLM_BASE_URL": self.url}
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
