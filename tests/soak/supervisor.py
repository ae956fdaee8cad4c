"""Holds the daemon's socket and stored fds between its processes, as systemd does. The guests test with systemd."""

import fcntl
import os
import socket
import subprocess
import threading

from harness import Daemon, wait_for

MEMBER = 65534
HIGH_FD = 500


class Supervised(Daemon):
    def __init__(self, *arguments, config, environment, prepare=lambda: None):
        self.environment, self.prepare, self.stored, self.notices = environment, prepare, {}, None
        super().__init__(*arguments, config=config)

    def open_sockets(self):
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.socket))
            listener.listen(4096)
            self.keep("perfd.socket", listener.fileno())
        os.chown(self.socket, 0, MEMBER)
        self.socket.chmod(0o660)
        self.notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notices.bind(str(self.folder / "notify"))
        threading.Thread(target=self.listen, daemon=True).start()

    def keep(self, name, fd):
        self.stored[name] = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, HIGH_FD)

    def listen(self):
        while True:
            message, fds, _, _ = socket.recv_fds(self.notices, 4096, 1)
            fields = dict(line.split("=", 1) for line in message.decode().splitlines())
            if "FDSTOREREMOVE" in fields and fields["FDNAME"] in self.stored:
                os.close(self.stored.pop(fields["FDNAME"]))
            for fd in fds:
                self.keep(fields["FDNAME"], fd)
                os.close(fd)
            self.ready = self.ready or "READY" in fields

    def start(self):
        self.ready = False
        if not self.notices:
            self.open_sockets()

        def pass_fds():
            self.prepare()
            for number, fd in enumerate(self.stored.values(), 3):
                os.dup2(fd, number)

        environment = {**self.environment, "NOTIFY_SOCKET": self.folder / "notify", "LISTEN_FDS": len(self.stored),
                       "LISTEN_FDNAMES": ":".join(self.stored)}
        command = ["sh", "-c", 'exec env LISTEN_PID=$$ "$@"', "-", *(f"{k}={v}" for k, v in environment.items())]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command + self.command, stderr=log, close_fds=False, preexec_fn=pass_fds)
        self.pid = self.process.pid
        wait_for(lambda: self.is_running() and self.ready, "perfd to be ready")

    def is_running(self):
        assert self.process.poll() is None, f"perfd exited with {self.process.returncode}:\n{self.log.read_text()}"
        return True

    def __exit__(self, *exception):
        try:
            super().__exit__(*exception)
        finally:
            while self.stored:
                os.close(self.stored.popitem()[1])
