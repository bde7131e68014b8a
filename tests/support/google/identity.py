"""Credentials, and the OAuth server, STS and metadata server that trade them for tokens."""

import base64
import functools
import json
import secrets
import subprocess
import tempfile
import time
from pathlib import Path

from support.google import PROJECT
from support.google.errors import GoogleError

CLOUD_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
TOKEN_URL = "https://oauth2.googleapis.com/token"
AUDIENCE = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/ci/providers/ci"
CLIENT = {"client_id": "test-client", "client_secret": "test-client-secret"}
METADATA = "/computeMetadata/v1/instance/service-accounts/default/"


class Refused(Exception):
    """An OAuth error."""

    def __init__(self, error, description, **more):
        self.body = {"error": error, "error_description": description, **more}


def openssl(*args, input=None):
    return subprocess.run(["openssl", *args], input=input, capture_output=True, check=True).stdout


@functools.cache
def _private_key():
    return openssl("genpkey", "-algorithm", "RSA").decode()


def _unpad(text):
    return base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))


def _signed_by_us(text, signature):
    with tempfile.TemporaryDirectory() as folder:
        key = Path(folder, "key")
        key.write_text(_private_key())
        return openssl("dgst", "-sha256", "-sign", key, input=text.encode()) == signature


class Identity:
    """Its methods make the JSON of credential files. `lifetime` is that of new tokens."""

    def __init__(self, url):
        self.url = url
        self.lifetime = 3600
        self.machine_account = f"vm@{PROJECT}.iam.gserviceaccount.com"
        self.tokens = {}  # access token: (account, expiry)
        self.grants = {}  # refresh or subject token: account
        self.secrets = {CLIENT["client_secret"]}  # all that muster must never print
        self.needs_reauth = False
        self._keys = set()

    def user(self, account):
        return {"type": "authorized_user", **CLIENT, "refresh_token": self.grant(account)}

    def service_account(self, account):
        self._keys.add(account)
        return {
            "type": "service_account",
            "client_email": account,
            "client_id": "1",
            "private_key": _private_key(),
            "private_key_id": "key-1",
            "token_uri": f"{self.url}/oauth2/token",
        }

    def external_account(self, credential_source):
        """The source must yield a token from `grant`."""
        return {
            "type": "external_account",
            "audience": AUDIENCE,
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": f"{self.url}/sts/v1/token",
            "credential_source": credential_source,
        }

    def external_user(self, account):
        kind = {"type": "external_account_authorized_user", "audience": AUDIENCE}
        return self.user(account) | kind | {"token_url": f"{self.url}/sts/v1/oauthtoken"}

    def impersonation_url(self, account):
        accounts = f"{self.url}/iamcredentials/v1/projects/-/serviceAccounts"
        return f"{accounts}/{account}:generateAccessToken"

    def grant(self, account):
        """A new refresh or subject token."""
        token = f"1//grant+{secrets.token_hex(12)}"
        self.grants[token] = account
        self.secrets.add(token)
        return token

    def issue(self, account):
        """A new access token."""
        token = f"ya29.{secrets.token_hex(16)}"
        self.tokens[token] = (account, time.time() + self.lifetime)
        self.secrets.add(token)
        return token

    def expire_tokens(self):
        """Refuses every access token so far. Logins still work."""
        self.tokens.clear()

    def expire_logins(self):
        self.tokens.clear()
        self.grants.clear()
        self._keys.clear()

    def account_of(self, token):
        """None unless the token is good."""
        account, expiry = self.tokens.get(token, (None, 0))
        return account if time.time() < expiry else None

    def authenticate(self, header):
        if account := self.account_of((header or "").removeprefix("Bearer ")):
            return account
        raise GoogleError("UNAUTHENTICATED", "Request had invalid authentication credentials.")

    def serve(self, path, form, headers):
        """Returns the status and the body of the reply."""
        try:
            if path.startswith("/computeMetadata/"):
                return self._metadata(path, headers)
            if path == "/oauth2/tokeninfo":
                return 200, self._describe(form)
            return 200, self._bearer(self._exchange(path, form, headers))
        except Refused as refusal:
            return 400, refusal.body

    def _bearer(self, account):
        token = self.issue(account)
        return {"access_token": token, "expires_in": self.lifetime, "token_type": "Bearer"}

    def _describe(self, form):
        if account := self.account_of(form.get("access_token")):
            return {"email": account}
        raise Refused("invalid_token", "Invalid Value")

    def _metadata(self, path, headers):
        if headers.get("Metadata-Flavor") != "Google":
            return 403, "Missing Metadata-Flavor:Google header."
        if self.machine_account and path == f"{METADATA}token":
            return 200, self._bearer(self.machine_account)
        if self.machine_account and path == METADATA:
            return 200, {"email": self.machine_account, "scopes": [CLOUD_SCOPE]}
        return 404, "Not Found"

    def _exchange(self, path, form, headers):
        kind = (path, form.get("grant_type", "").rpartition(":")[2])
        if kind == ("/oauth2/token", "refresh_token"):
            return self._refresh(form, {key: form.get(key) for key in CLIENT})
        if kind == ("/sts/v1/oauthtoken", "refresh_token"):
            login = base64.b64decode(headers.get("Authorization", "").removeprefix("Basic "))
            return self._refresh(form, dict(zip(CLIENT, login.decode().split(":"))))
        if kind == ("/oauth2/token", "jwt-bearer"):
            return self._verify(form["assertion"])
        if kind == ("/sts/v1/token", "token-exchange"):
            return self._federate(form)
        raise Refused("unsupported_grant_type", f"Invalid grant_type at {path}")

    def _refresh(self, form, client):
        if client != CLIENT:
            raise Refused("invalid_client", "The OAuth client was not found.")
        if self.needs_reauth and "rapt" not in form:
            raise Refused("invalid_grant", "reauth related error", error_subtype="invalid_rapt")
        if form.get("refresh_token") not in self.grants:
            raise Refused("invalid_grant", "Token has been expired or revoked.")
        return self.grants[form["refresh_token"]]

    def _verify(self, assertion):
        text, _, signature = assertion.rpartition(".")
        header, claims = (json.loads(_unpad(part)) for part in text.split("."))
        if not (
            (header["alg"], header["kid"], claims["aud"]) == ("RS256", "key-1", TOKEN_URL)
            and claims["iat"] - 5 <= time.time() < claims["exp"] <= claims["iat"] + 3600
            and CLOUD_SCOPE in claims.get("scope", "").split()
            and claims["iss"] in self._keys
            and not set(assertion) & set("+/=")
            and _signed_by_us(text, _unpad(signature))
        ):
            raise Refused("invalid_grant", "Invalid JWT Signature.")
        return claims["iss"]

    def _federate(self, form):
        wanted = {
            "audience": AUDIENCE,
            "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        }
        if not wanted.items() <= form.items() or "scope" not in form:
            raise Refused("invalid_request", "Invalid value for a parameter.")
        if form.get("subject_token") not in self.grants:
            # Quotes what it was sent, as a careless server might.
            raise Refused("invalid_grant", f"Unable to parse {form.get('subject_token')}.")
        return self.grants[form["subject_token"]]
