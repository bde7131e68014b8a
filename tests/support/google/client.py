"""Drives muster's Google client directly, through tests/unit/google_client.c."""

import copy
import json
from types import SimpleNamespace


class Client:
    """An outcome has `reply`, and for a failure `kind`, `message` and `hint`."""

    def __init__(self, muster, google):
        self.google = google
        self.runner = copy.copy(muster)
        self.runner.program = muster.binary.parent / "tests/unit/google_client"

    def all(self, requests, env=None):
        """Runs the requests side by side. No secret may show in what comes back."""
        result = self.runner(*map(json.dumps, requests), env=env)
        assert not [s for s in self.google.identity.secrets if s in result.out + result.err]
        return [SimpleNamespace(**outcome) for outcome in result.json]

    def __call__(self, url, env=None, **request):
        return self.all([{"url": url, **request}], env)[0]

    def identify(self, env=None):
        """Its `reply` is the account and how muster describes it."""
        return self.all([], env)[0]
