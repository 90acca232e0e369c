"""Runs `heapsip run` on a terminal, as a user would. Usage: terminal.py SCENE"""
import os
import pty
import select
import sys
import time

COUNTER = """
import os, signal, sys
wanted = {signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGCONT, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", os.getpid(), os.getppid(), os.isatty(0), flush=True)
while True:
    got = signal.sigwaitinfo(wanted)
    if got.si_signo == signal.SIGHUP:
        open("hung-up", "w").close()
    if got.si_signo in (signal.SIGUSR1, signal.SIGHUP):
        sys.exit(7)
    print("got", signal.Signals(got.si_signo).name, "from-run" if got.si_pid == os.getppid() else "direct", flush=True)
"""


class Terminal:
    def __init__(self, *command):
        self.pid, self.master = pty.fork()
        if self.pid == 0:
            os.execvp(command[0], command)
        self.seen = ""
        self.position = 0

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        """Gives the rest of the line on which the text appears."""
        while text not in self.seen[self.position:] or "\n" not in self.seen[self.position:].partition(text)[2]:
            assert select.select([self.master], [], [], 60)[0], f"no {text!r} in {self.seen!r}"
            self.seen += os.read(self.master, 4096).decode()
        self.position = self.seen.index(text, self.position) + len(text)
        return self.seen[self.position:].splitlines()[0]

    def status(self):
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


def start_counter():
    terminal = Terminal("heapsip", "run", "--", sys.executable, "counter.py")
    assert terminal.expect("ready").split()[2] == "True"
    return terminal


def keys():
    terminal = start_counter()
    # Stopped, run takes its copy of the signal only after the child has taken its own, so a second would show.
    os.kill(terminal.pid, 19)
    os.waitpid(terminal.pid, os.WUNTRACED)
    terminal.type("\x03")
    terminal.expect("got SIGINT direct")
    terminal.type("\x1c")
    terminal.expect("got SIGQUIT direct")
    os.kill(terminal.pid, 18)
    terminal.expect("got SIGCONT")
    os.kill(terminal.pid, 10)
    terminal.expect("exited with status 7")
    assert terminal.seen.count("SIGINT") == terminal.seen.count("SIGQUIT") == 1, terminal.seen
    assert terminal.status() == 7


def loop():
    script = "for i in 1 2; do heapsip run --quiet -- sh -c 'echo ready; exec sleep 30'; touch went-on; done"
    terminal = Terminal("bash", "-c", script)
    terminal.expect("ready")
    terminal.type("\x03")
    assert terminal.status() == -2 and not os.path.exists("went-on")


def hang_up():
    terminal = start_counter()
    os.close(terminal.master)
    assert terminal.status() == 7 and os.path.exists("hung-up")


def job_control():
    terminal = Terminal("bash", "--norc", "--noediting", "-i")
    terminal.type(f"heapsip run -- {sys.executable} counter.py\n")
    child, run = terminal.expect("ready").split()[:2]
    for _ in range(2):
        terminal.type("\x1a")
        terminal.expect("Stopped")
        assert all(open(f"/proc/{pid}/stat").read().split()[2] == "T" for pid in (child, run))
        terminal.type("fg\n")
        terminal.expect("got SIGCONT direct")
        while open(f"/proc/{run}/stat").read().split()[2] != "S":
            time.sleep(0.01)
    os.kill(int(run), 10)
    terminal.expect("exited with status 7")
    assert "from-run" not in terminal.seen, terminal.seen
    terminal.type("exit\n")
    assert terminal.status() == 7


def fault_under_preload():
    terminal = Terminal("env", "LD_PRELOAD=" + os.environ["LIBRARY"], "puppet", "await", "go")
    terminal.expect("heapsip: cannot write profiles to")
    open("go", "w").close()
    assert terminal.status() == 0


if __name__ == "__main__":
    with open("counter.py", "w") as file:
        file.write(COUNTER)
    globals()[sys.argv[1]]()
