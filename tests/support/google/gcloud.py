"""gcloud's configuration directory, as gcloud lays it out."""

import configparser
import json


class GcloudFiles:
    def __init__(self, home):
        self.folder = home / ".config/gcloud"

    def set(self, name, value, configuration="default"):
        """Sets a property such as "core/project". None unsets it."""
        path = self.folder / f"configurations/config_{configuration}"
        section, key = name.split("/")
        properties = configparser.ConfigParser(interpolation=None)
        properties.read(path)
        properties.read_dict({section: {key: value or ""}})
        if value is None:
            properties.remove_option(section, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w") as file:
            properties.write(file)

    def write(self, name, credential):
        """Saves a credential file, and returns its path."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(credential))
        return str(path)

    def log_in(self, account, credential):
        self.write(f"legacy_credentials/{account}/adc.json", credential)
        self.set("core/account", account)

    def log_out(self):
        self.set("core/account", None)
