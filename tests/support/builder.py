"""Runs `muster image build` on a context that the test fills."""

import contextlib
import os
import secrets
import time

from support import eventually
from support.proxy import Proxy

SETTLE_SECONDS = 0.1  # after which muster's cache trusts a file's change time


def write_files(folder, files):
    for name, data in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)


class Builder:
    """Builds muster's working directory, `context`, on `base` and pushes it to `repository`.

    Both are names in `registry`, which muster reaches at `host`.
    """

    def __init__(self, muster, registry):
        self.muster = muster
        self.registry = registry
        self.host = registry.address
        self.context = muster.cwd
        self.base, self.repository = (f"{word}-{secrets.token_hex(4)}" for word in ("base", "app"))
        self.cleanup = contextlib.ExitStack()
        registry.put_image(self.base)

    def write(self, files):
        write_files(self.context, files)

    def settle(self):
        """Waits until the files are old enough to be cached."""
        newest = max(os.lstat(path).st_ctime for path in self.context.rglob("*"))
        eventually(lambda: time.time() > newest + SETTLE_SECONDS)

    def proxy(self, hook=None, delay=0):
        """Puts a Proxy between muster and the registry."""
        proxy = self.cleanup.enter_context(Proxy(self.registry.address, hook, delay))
        self.host = proxy.address
        return proxy

    def words(self, *extra, base=None, repository=None):
        return [
            *("image", "build", "--build-context", self.context),
            *("--base-image", base or f"{self.host}/{self.base}"),
            *("--image-repo", repository or f"{self.host}/{self.repository}"),
            *extra,
        ]

    def run(self, *extra, base=None, repository=None, **options):
        """Returns the Result of a build with --json."""
        __tracebackhide__ = True
        return self.muster(
            *self.words("--json", *extra, base=base, repository=repository), **options
        )

    def build(self, *extra, **options):
        """Builds, and returns the Image as the registry has it."""
        return self.registry.pull(self.run(*extra, **options).json["image"])

    def close(self):
        self.cleanup.close()
