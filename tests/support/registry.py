"""A real registry on loopback, base images to put in it, and a way to read images back."""

import gzip
import hashlib
import io
import json
import os
import re
import subprocess
import tarfile
import urllib.request
from pathlib import Path

from support import TIMEOUT, eventually

OCI = {
    "index": "application/vnd.oci.image.index.v1+json",
    "manifest": "application/vnd.oci.image.manifest.v1+json",
    "config": "application/vnd.oci.image.config.v1+json",
    "layer": "application/vnd.oci.image.layer.v1.tar+gzip",
}
DOCKER = {
    "index": "application/vnd.docker.distribution.manifest.list.v2+json",
    "manifest": "application/vnd.docker.distribution.manifest.v2+json",
    "config": "application/vnd.docker.container.image.v1+json",
    "layer": "application/vnd.docker.image.rootfs.diff.tar.gzip",
}


def registry_program():
    return Path(os.environ.get("MUSTER_TEST_TOOLS", ""), "kube/deb/usr/bin/docker-registry")


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def make_tar(entries):
    """`entries` maps each name to a file's bytes, or to a link's target as text."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for name, value in entries.items():
            info = tarfile.TarInfo(name)
            if isinstance(value, str):
                info.type, info.linkname = tarfile.SYMTYPE, value
                tar.addfile(info)
            else:
                info.size = len(value)
                tar.addfile(info, io.BytesIO(value))
    return out.getvalue()


class Client:
    """Speaks to the open, plain-HTTP registry at `address`."""

    def __init__(self, address):
        self.address = address
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def request(self, method, path, data=None, content_type="application/octet-stream"):
        url = path if "://" in path else f"http://{self.address}/v2/{path}"
        accept = f"{OCI['manifest']}, {DOCKER['manifest']}"
        headers = {"Accept": accept, "Content-Type": content_type}
        request = urllib.request.Request(url, data, headers, method=method)
        with self._opener.open(request, timeout=TIMEOUT) as reply:
            return reply.read(), reply.headers

    def tags(self, repository):
        return json.loads(self.request("GET", f"{repository}/tags/list")[0])["tags"]

    def put_blob(self, repository, data, media_type):
        location = self.request("POST", f"{repository}/blobs/uploads/")[1]["Location"]
        self.request("PUT", f"{location}&digest={digest_of(data)}", data)
        return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}

    def put_manifest(self, repository, media_type, tag="latest", **fields):
        data = json.dumps({"schemaVersion": 2, "mediaType": media_type, **fields}).encode()
        self.request("PUT", f"{repository}/manifests/{tag}", data, media_type)
        return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}

    def put_image(self, repository, layers=None, types=OCI, platform="linux/amd64", **settings):
        """Pushes REPOSITORY:latest and returns its descriptor.

        Each layer is a tar or the entries for one, and `settings` are such as WorkingDir.
        """
        layers = layers or [{"etc/base": platform.encode()}]
        tars = [layer if isinstance(layer, bytes) else make_tar(layer) for layer in layers]
        platform = dict(zip(("os", "architecture", "variant"), platform.split("/")))
        config = {
            **platform,
            "config": settings or None,
            "rootfs": {"type": "layers", "diff_ids": [digest_of(tar) for tar in tars]},
            "history": [{"created_by": "a test"} for _ in tars],
        }
        packed = [gzip.compress(tar, 1, mtime=0) for tar in tars]
        descriptor = self.put_manifest(
            repository,
            types["manifest"],
            config=self.put_blob(repository, json.dumps(config).encode(), types["config"]),
            layers=[self.put_blob(repository, data, types["layer"]) for data in packed],
        )
        return {**descriptor, "platform": platform}

    def pull(self, name):
        """Reads HOST/REPOSITORY@DIGEST from here, whatever its host."""
        return Image(self, *name.partition("/")[2].split("@"))


class Image:
    """`manifest` and `config`; `members` and `files` hold what all the layers do, by name."""

    def __init__(self, client, repository, digest):
        def get(kind, digest):
            data = client.request("GET", f"{repository}/{kind}/{digest}")[0]
            assert digest_of(data) == digest
            return data

        self.manifest = json.loads(get("manifests", digest))
        self.config = json.loads(get("blobs", self.manifest["config"]["digest"]))
        self.layers = [layer["digest"] for layer in self.manifest["layers"]]
        self.members, self.files = {}, {}
        types = {layer["digest"]: layer["mediaType"] for layer in self.manifest["layers"]}
        for layer, diff_id in zip(self.layers, self.config["rootfs"]["diff_ids"], strict=True):
            data = get("blobs", layer)
            if types[layer].endswith("gzip"):
                data = gzip.decompress(data)
            assert digest_of(data) == diff_id
            with tarfile.open(fileobj=io.BytesIO(data)) as tar:
                for member in tar:
                    self.members[member.name] = member
                    if member.isfile():
                        self.files[member.name] = tar.extractfile(member).read()


class Registry(Client):
    """Runs until `close`. `settings` add to the registry's configuration."""

    def __init__(self, folder, **settings):
        folder.mkdir()
        storage = {"filesystem": {"rootdirectory": str(folder)}, "delete": {"enabled": True}}
        config = {
            "version": "0.1",
            "log": {"accesslog": {"disabled": True}},
            "storage": storage,
            "http": {"addr": "127.0.0.1:0"},
            **settings,
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        log = folder / "log"
        with log.open("wb") as output:
            argv = [registry_program(), "serve", folder / "config.yaml"]
            self._process = subprocess.Popen(argv, stdout=output, stderr=output, env={})
        listening = eventually(lambda: re.search(r"listening on ([\d.:]+)", log.read_text()))
        super().__init__(listening[1])

    def close(self):
        self._process.kill()
        self._process.wait()
