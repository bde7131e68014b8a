"""GKE. Node pools are resources of their own, and appear inside their cluster when it is read."""

from support.google import store
from support.google.store import handles

CLUSTERS = "container.projects.locations.clusters"


def with_pools(call, name):
    pools = store.children(call.resources, f"{name}/nodePools")
    return store.get(call, name) | ({"nodePools": pools} if pools else {})


@handles(f"{CLUSTERS}.get")
def get_cluster(call):
    return with_pools(call, call.name)


@handles(f"{CLUSTERS}.list")
def list_clusters(call):
    names = store.children({name: name for name in call.resources}, call.name)
    return store.page(call, [with_pools(call, name) for name in names])


@handles(f"{CLUSTERS}.nodePools.list")
def list_pools(call):
    store.get(call, call.name.removesuffix("/nodePools"))
    return store.list_(call)
