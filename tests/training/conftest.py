import http.server
import threading
import types

import pytest


@pytest.fixture
def site(monkeypatch):
    """A local server. `files` maps a path to its answers in turn, of which the last repeats: bytes, or a status."""
    state = types.SimpleNamespace(files={}, requests=[], claimed_extra=0)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            answers = state.files.get(self.path.partition("?")[0], [404])
            answer = answers.pop(0) if len(answers) > 1 else answers[0]
            if isinstance(answer, int):
                return self.send_error(answer)
            self.send_response(200)
            self.send_header("Content-Length", str(len(answer) + state.claimed_extra))
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("MXNET_GLUON_REPO", state.url)
        yield state
        server.shutdown()
