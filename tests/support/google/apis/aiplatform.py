"""Vertex AI. The server chooses a Tensorboard's id, and display names need not differ."""

from support.google import store
from support.google.store import handles


@handles("aiplatform.projects.locations.tensorboards.create")
def create_tensorboard(call):
    return store.create(call, name=f"{call.name}/{7001 + len(call.resources)}")
