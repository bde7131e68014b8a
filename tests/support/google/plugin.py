"""The fixtures that stand in for Google Cloud."""

import pytest

from support.clusters import Cloud
from support.google.client import Client
from support.google.fake import Google
from support.google.fronts import Cluster, Internet, Registry


@pytest.fixture
def google(shared, muster):
    """The fake, with muster logged in to it as USER. `google.gcloud` edits gcloud's files.

    A request that the discovery documents do not allow fails the test.
    """
    with Google() as fake:
        fake.log_in(muster)
        yield fake
    assert not fake.invalid, "\n".join(fake.invalid)


@pytest.fixture
def google_client(muster, google):
    return Client(muster, google)


@pytest.fixture
def internet(muster, tmp_path):
    with Internet(muster, tmp_path) as proxy:
        yield proxy


@pytest.fixture
def gke(google, kube, internet, muster):
    """The bed as the cluster gke://demo-project/us-central1/demo. muster has no kubeconfig."""
    del muster.env["KUBECONFIG"]
    return Cluster(google, kube, internet)


@pytest.fixture
def artifact_registry(google, kube, internet):
    """The bed's registry as Artifact Registry, with no repositories yet."""
    return Registry(google, kube, internet)


@pytest.fixture
def cloud(muster, gke, tmp_path):
    """Runs `muster cluster` in a project that already has someone else's cluster, `gke`."""
    return Cloud(muster, gke, tmp_path)
