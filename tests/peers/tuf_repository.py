"""Makes a TUF repository like GitHub's with python-tuf.

    tuf_repository.py FOLDER DAYS TARGET=FILE...

Its roles have P-256 keys, its snapshots are consistent, and its root has been rotated once, so a
client that starts from `1.root.json` must follow that. The timestamp lasts DAYS, which may be
negative.
"""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from securesystemslib.signer import CryptoSigner, Signer
from tuf.api.metadata import Metadata, Root, Snapshot, TargetFile, Targets, Timestamp


def write(path: Path, role: Any, signers: list[Signer]) -> None:
    metadata = Metadata(role)
    for signer in signers:
        metadata.sign(signer, append=True)
    metadata.to_file(str(path))


def main(folder: Path, days: int, files: dict[str, str]) -> None:
    (folder / "targets").mkdir(parents=True, exist_ok=True)
    now = datetime.now(UTC).replace(microsecond=0)
    later = now + timedelta(days=240)

    signers: list[Signer] = []
    for version in (1, 2):
        signers.append(CryptoSigner.generate_ecdsa())
        root = Root(version=version, expires=later, consistent_snapshot=True)
        for role in root.roles:
            root.add_key(signers[-1].public_key, role)
        write(folder / f"{version}.root.json", root, signers)

    targets = Targets(expires=later)
    for name, file in files.items():
        target = targets.targets[name] = TargetFile.from_file(name, file, ["sha256"])
        (folder / "targets" / target.get_prefixed_paths()[0]).write_bytes(Path(file).read_bytes())
    current = signers[-1:]
    write(folder / "1.targets.json", targets, current)
    write(folder / "1.snapshot.json", Snapshot(expires=later), current)
    write(folder / "timestamp.json", Timestamp(expires=now + timedelta(days=days)), current)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), dict(pair.split("=") for pair in sys.argv[3:]))
