"""What the tests of storage share."""

import yaml

from support.google import ZONE
from support.pools import pod_of

STORAGES = "/apis/xpk.x-k8s.io/v1/storages"


class Store:
    """Runs `muster storage` on one cluster. `name` is free, and so is whatever starts with it."""

    def __init__(self, muster, kube, flags):
        self.muster, self.kube, self.flags = muster, kube, flags
        self.name = kube.unique("s")

    def __call__(self, verb, *flags, name=None, code=0):
        return self.muster("storage", verb, name or self.name, *self.flags, *flags, code=code)

    def names(self):
        return [each["name"] for each in self.muster("storage", "list", *self.flags, "--json").json]

    def volume(self):
        return self.kube.find("PersistentVolume", f"{self.name}-pv")

    def manifest(self, source, policy="Retain", size="1Gi"):
        shared = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        volume = {"capacity": {"storage": size}, "persistentVolumeReclaimPolicy": policy, **source}
        claim = {"volumeName": f"{self.name}-pv", "resources": {"requests": {"storage": size}}}
        parts = [
            ("PersistentVolume", f"{self.name}-pv", volume),
            ("PersistentVolumeClaim", "c", claim),
        ]
        path = self.muster.cwd / "volume.yaml"
        path.write_text(
            yaml.safe_dump_all(
                {
                    "apiVersion": "v1",
                    "kind": kind,
                    "metadata": {"name": name},
                    "spec": shared | spec,
                }
                for kind, name, spec in parts
            )
        )
        return path

    def pod(self, *flags, code=0):
        words = [
            "job",
            "submit",
            *self.flags,
            "-i",
            "i",
            "-e",
            "true",
            "--dry-run=server",
            "--json",
        ]
        result = self.muster(*words, *flags, code=code)
        return pod_of(result.json["items"][-1]) if code == 0 else result

    def close(self):
        for path in (STORAGES, self.kube.path("PersistentVolume"), self.kube.path("StorageClass")):
            try:
                for each in self.kube.request("GET", path)["items"]:
                    if each["metadata"]["name"].startswith(self.name):
                        self.kube.request("DELETE", f"{path}/{each['metadata']['name']}")
            except LookupError:
                continue


def put_filestore(google, name, location=ZONE):
    return google.put(
        "file",
        f"locations/{location}/instances/{name}",
        state="READY",
        tier="BASIC_SSD",
        fileShares=[{"name": "vol1", "capacityGb": "2560"}],
        networks=[{"network": "default", "ipAddresses": ["10.1.2.3"]}],
    )
