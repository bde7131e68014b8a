"""Parallelstore. An instance has its access points only once it is active."""

from support.google import store
from support.google.store import handles

ACCESS_POINTS = ["10.7.0.2", "10.7.0.3"]


@handles("parallelstore.projects.locations.instances.create")
def create_instance(call):
    ready = {"state": "ACTIVE", "accessPoints": ACCESS_POINTS}
    return store.create(call, call.body | {"state": "CREATING"}, ready=ready)
