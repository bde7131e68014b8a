"""Impersonation. Anyone may act as any service account, unless the permission is denied."""

import time

from support.google.errors import Invalid
from support.google.store import handles


@handles("iamcredentials.projects.serviceAccounts.generateAccessToken")
def generate_access_token(call):
    names = [call.name, *call.body.get("delegates", [])]
    if not all(name.startswith("projects/-/serviceAccounts/") for name in names):
        raise Invalid(f"accounts must be named projects/-/serviceAccounts/EMAIL: {names}")
    if not call.body.get("scope"):
        raise Invalid("scope is required")
    identity = call.google.identity
    expiry = time.gmtime(time.time() + identity.lifetime)
    return {
        "accessToken": identity.issue(call.name.rpartition("/")[2]),
        "expireTime": time.strftime("%Y-%m-%dT%H:%M:%SZ", expiry),
    }
