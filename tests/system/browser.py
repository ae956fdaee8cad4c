"""Headless Chromium, cut off from the network and driven through its DevTools pipe."""

import itertools
import json
import os
import signal
import subprocess

from harness import wait_for

FLAGS = """--headless --no-sandbox --disable-gpu --no-first-run --no-zygote --remote-debugging-pipe
    --disable-background-networking --disable-component-update --disable-sync --disable-extensions --no-pings
    --disable-default-apps --disable-breakpad --disable-dev-shm-usage --no-proxy-server --window-size=1200,640"""


class Browser:
    def __init__(self, folder):
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", "chromium", *FLAGS.split(),
                   "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder}", "about:blank"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
                                        stderr=subprocess.DEVNULL, start_new_session=True,
                                        env={"PATH": os.environ["PATH"], "HOME": str(folder),
                                             "TMPDIR": "/tmp", "DBUS_SESSION_BUS_ADDRESS": "disabled:",
                                             "DBUS_SYSTEM_BUS_ADDRESS": "disabled:"})
        self.ids, self.pending, self.events, self.session = itertools.count(1), b"", [], {}

    def __enter__(self):
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Runtime", "Network", "Page", "Log":
            self.call(f"{domain}.enable")
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        self.process.stdout.close()

    def call(self, method, **params):
        request = {"id": next(self.ids), "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while True:
            while b"\0" not in self.pending:
                piece = self.process.stdout.read(1 << 20)
                assert piece, "Chromium ended"
                self.pending += piece
            text, self.pending = self.pending.split(b"\0", 1)
            message = json.loads(text)
            if message.get("id") == request["id"]:
                assert "error" not in message, message
                return message["result"]
            self.events.append(message)

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        ready = f"location.href == {json.dumps(path.as_uri())} && document.readyState == 'complete'"
        wait_for(lambda: self.evaluate(ready), "the page to load")

    def click(self, box):
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **place)
        for kind in "mousePressed", "mouseReleased":
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def press(self, key):
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key)

    def type(self, text):
        self.call("Input.insertText", text=text)
