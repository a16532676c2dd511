"""Reads signed channels with python-tuf, at its default settings.

    tuf_client.py FOLDER URL TARGET...

FOLDER is the client's own, and starts with the root that it trusts, as `root.json`. It prints a JSON
object, which has the text and the custom member of each target, or null for one that is not listed.
"""

import json
import sys
from pathlib import Path

from tuf.ngclient import Updater

folder, url, *targets = sys.argv[1:]
updater = Updater(folder, f"{url}/tuf/", folder, f"{url}/tuf/targets/", bootstrap=None)
updater.refresh()


def read(target: str) -> object:
    info = updater.get_targetinfo(target)
    if info is None:
        return None
    path = updater.find_cached_target(info) or updater.download_target(info)
    return {"text": Path(path).read_text(), "custom": info.custom or {}}


json.dump({target: read(target) for target in targets}, sys.stdout)
