"""What a case works with: a folder, an environment, servers, and a stopwatch."""

import contextlib
import os
import shlex
import subprocess
import tempfile
import time
from functools import cached_property
from pathlib import Path
from statistics import median

from bench import Figures
from support.kube import Kube
from support.registry import Registry
from support.runner import Muster


class Lab(contextlib.ExitStack):
    """Commands run in the environment and directory of `runner`, which can also set things up."""

    def __init__(self, divisor):
        super().__init__()
        self._divisor = divisor
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="muster-bench.")))
        self.runner = self.own(Muster(os.environ["MUSTER_BIN"], self.folder))

    def own(self, resource):
        """Closes `resource` after the case."""
        return self.enter_context(contextlib.closing(resource))

    def scaled(self, full_size):
        return max(1, full_size // self._divisor)

    def muster(self, *words):
        return [self.runner.binary, *words]

    @cached_property
    def kube(self):
        """A new namespace, in which no controller acts."""
        return self.own(Kube(Path(os.environ["KUBE_BED"]), self.runner, self.folder, standin=False))

    @cached_property
    def registry(self):
        return self.own(Registry(self.folder / "registry"))

    def measure(self, commands, runs):
        """Runs the commands in turn, `runs` times over, and returns the Figures of each."""
        peaks = [self._peak_memory(command) for command in commands]
        rounds = [[self._run(command) for command in commands] for _ in range(runs)]
        return [
            Figures(*map(median, zip(*timings)), peak) for timings, peak in zip(zip(*rounds), peaks)
        ]

    def _peak_memory(self, command):
        """Also the warm-up. A direct child would inherit the peak of this process."""
        report = self.folder / "peak"
        self._run(command, prefix=["/usr/bin/time", "--format=%M", f"--output={report}"])
        return int(report.read_text()) * 1024 / 1e6

    def _run(self, command, prefix=()):
        argv = command.argv() if callable(command.argv) else command.argv
        argv = [str(word) for word in (*prefix, *argv)]
        out, err = self.folder / "stdout", self.folder / "stderr"
        out.unlink(missing_ok=True)  # ext4 flushes a file that is truncated and written again
        where = {"env": self.runner.env, "cwd": self.runner.cwd, "stdin": subprocess.DEVNULL}
        with out.open("wb") as stdout, err.open("wb") as stderr:
            start = time.perf_counter()
            process = subprocess.Popen(argv, stdout=stdout, stderr=stderr, **where)
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise RuntimeError(f"{shlex.join(argv)[:300]} failed:\n{err.read_text()[-2000:]}")
        if command.check:
            command.check(out)
        return wall, usage.ru_utime + usage.ru_stime
