"""Point slack_sdk's default base URL at SLACK_API_URL, at the moment a peer imports it."""

import importlib.machinery
import os
import sys

CLIENTS = {
    "slack_sdk.web.base_client": "BaseClient",
    "slack_sdk.web.async_base_client": "AsyncBaseClient",
}


class Finder:
    def find_spec(self, name, path, target=None):
        if name not in CLIENTS:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def exec_module(module):
            load(module)
            client, url = getattr(module, CLIENTS[name]), os.environ["SLACK_API_URL"]
            defaults = client.__init__.__defaults__
            client.__init__.__defaults__ = tuple(
                url if d == client.BASE_URL else d for d in defaults
            )
            client.BASE_URL = url

        spec.loader.exec_module = exec_module
        return spec


if "SLACK_API_URL" in os.environ:
    sys.meta_path.insert(0, Finder())
