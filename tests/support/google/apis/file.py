"""Filestore. An instance has its address only once it is ready."""

from support.google import store
from support.google.apis.compute import require_ready
from support.google.store import handles

ADDRESS = "10.9.8.2"


@handles("file.projects.locations.instances.create")
def create_instance(call):
    [network] = call.body["networks"]
    project = call.name.split("/")[1]
    if (name := network["network"].rpartition("/")[2]) != "default":
        require_ready(call.google, f"projects/{project}/global/networks/{name}")
    ready = {"state": "READY", "networks": [network | {"ipAddresses": [ADDRESS]}]}
    return store.create(call, call.body | {"state": "CREATING"}, ready=ready)
