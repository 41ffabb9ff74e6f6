"""What NATS's and SeaweedFS's processes have in common."""

import signal
import subprocess


class Healing:
    """In a `with` block, heal() has started it and close() will end it."""

    def __enter__(self):
        try:
            self.heal()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()


class Service:
    """A program that keeps its files and its log in `path`, and can be started again."""

    def __init__(self, path, command):
        path.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.command = [str(word) for word in command]
        self.process = None

    @property
    def pid(self):
        return self.process.pid

    def log(self):
        return (self.path / "log").read_text(errors="replace")

    def launch(self):
        # Nothing of the user's own settings or credentials applies.
        env = {"HOME": str(self.path), "TMPDIR": str(self.path)}
        with open(self.path / "log", "ab") as log:
            self.process = subprocess.Popen(self.command, cwd=self.path, env=env,
                                            stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def check_running(self):
        assert self.process.poll() is None, f"{self.command[0]} exited:\n{self.log()[-4000:]}"

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
            self.process = None

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)
