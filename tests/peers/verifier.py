"""A verifier that follows docs/verifier.md, and shares no code with lexops.

    verifier.py release FOLDER TRUST_ROOTS REPOSITORY TAG
    verifier.py stamp FILE

`release` checks a fetched release of files, or an index release with the stamp of its index.
`stamp` checks the signature, the content digest and the texts of one SQLite index.
It exits 0 if all holds. Otherwise it prints one line to standard error and exits 1.
"""

import base64
import hashlib
import json
import os
import re
import sqlite3
import sys
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import brotli
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

Json = dict[str, Any]
# Sizes and digests, by name or path.
Listing = dict[str, tuple[int, str]]

PLAIN_QUERIES = [
    "SELECT key, language, valid_from, valid_to, record_sha FROM docs ORDER BY key, language",
    "SELECT provision_id, text_sha FROM provisions ORDER BY rid, seq",
]
COUNTED_QUERIES = [
    """SELECT 'publisher', r.group_key, r.language, m.kind, m.identifier, m.value, m.normalized,
              m.language, m.valid_from, m.valid_to, m.source_uri, m.citation_identity
       FROM work_publisher_metadata m JOIN work_records r USING (work_id)
       ORDER BY r.group_key, r.language, m.kind, m.identifier, coalesce(m.value, ''),
                coalesce(m.language, ''), m.valid_from, coalesce(m.valid_to, ''), m.source_uri""",
    "SELECT 'role', rid, role FROM document_roles ORDER BY rid, role",
    """SELECT 'weak-discovery', r.group_key, r.language, d.kind, d.value, d.normalized,
              d.model_deployment, d.prompt_sha256, d.schema_sha256, d.generated_at, d.confidence,
              d.repeat_runs, d.agreement_ratio, d.evidence_json
       FROM work_discovery d JOIN work_records r USING (work_id)
       ORDER BY r.group_key, r.language, d.kind, d.normalized, d.model_deployment,
                d.prompt_sha256, d.schema_sha256, d.generated_at, d.evidence_json""",
]


class Refused(Exception):
    """A check that does not hold."""


class Key(NamedTuple):
    public: ec.EllipticCurvePublicKey
    fingerprint: str
    active: bool
    kept: set[str]


class Roots(NamedTuple):
    keys: dict[str, Key]
    threshold: int


def require(holds: object, failure: str) -> None:
    if not holds:
        raise Refused(failure)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def unique(pairs: list[tuple[str, Any]]) -> Json:
    require(len(dict(pairs)) == len(pairs), "a key or a name comes twice")
    return dict(pairs)


def parse(data: bytes | str) -> Any:
    return json.loads(data, object_pairs_hook=unique)


def read_text(file: Path) -> str:
    """Reads a file that people edit, which may have a byte-order mark."""
    data = file.read_bytes()
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")


def listing(entries: list[Json], name: str) -> Listing:
    return unique([(e[name], (e["size"], e["sha256"].lower())) for e in entries])


def public_key(pem: str) -> ec.EllipticCurvePublicKey:
    key = serialization.load_pem_public_key(pem.encode())
    if not isinstance(key, ec.EllipticCurvePublicKey) or key.curve.name != "secp256r1":
        raise Refused("a public key is not on P-256")
    return key


def signed(key: ec.EllipticCurvePublicKey, signature: str, data: bytes) -> bool:
    text = signature.strip()
    try:
        raw = base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
        r, s = int.from_bytes(raw[:32], "big"), int.from_bytes(raw[32:], "big")
        key.verify(utils.encode_dss_signature(r, s), data, ec.ECDSA(hashes.SHA256()))
    except (InvalidSignature, ValueError):
        return False
    return len(raw) == 64


def read_roots(file: Path) -> Roots:
    entries, threshold = parse(read_text(file)), 1
    if isinstance(entries, dict):
        require(entries["schema"] == "lexops-trust-roots/1", "the trust roots have another schema")
        entries, threshold = entries["keys"], entries["threshold"]
        require(threshold >= 1, "the threshold is below 1")
    keys = []
    for entry in entries:
        public = public_key(entry["public_key_pem"])
        form = serialization.PublicFormat.SubjectPublicKeyInfo
        fingerprint = digest(public.public_bytes(serialization.Encoding.DER, form))
        require(entry["fingerprint_sha256"].lower() == fingerprint, "a fingerprint is wrong")
        same = [e for e in entries if e["fingerprint_sha256"].lower() == fingerprint]
        revoked = any(e.get("revoked_at") is not None for e in same)
        retired = any(e.get("retired") is True for e in same)
        member = "kept_after_revocation" if revoked else "kept"
        kept = {k["manifest_sha256"].lower() for e in same for k in e.get(member, [])}
        keys.append((entry["key_id"], Key(public, fingerprint, not (revoked or retired), kept)))
    return Roots(unique(keys), threshold)


def inside(folder: Path, path: str) -> Path:
    """Returns the place of a path, which must stay in the folder and cross no link."""
    require(not re.search(r"[\\:\x00-\x1f\x7f-\x9f]", path), f"{path!r} is not a safe path")
    for part in path.split("/"):
        require(part not in ("", ".", ".."), f"{path!r} is not a safe path")
        folder = folder / part
        require(not folder.is_symlink(), f"{path!r} crosses a link")
    return folder


def regular(folder: Path, path: str) -> Path:
    file = inside(folder, path)
    require(file.is_file(), f"{path!r} is missing")
    return file


def approvers(manifest: Json, roots: Roots) -> set[str]:
    """Returns the fingerprints of the active keys whose approvals hold."""
    sources = manifest["sources"]
    if "approvals" not in sources or "pin" not in sources:
        return set()
    text = (
        f"lexops-approval/1\nrepository {sources['release_repository'].lower()}\n"
        f"tag {sources['release_tag']}\ncommit {manifest['code_commit']}\npin {sources['pin']}\n"
    )
    active = {key.fingerprint: key.public for key in roots.keys.values() if key.active}
    approvals = [approval.partition(":") for approval in sources["approvals"].split(" ")]
    return {f for f, _, s in approvals if f in active and signed(active[f], s, text.encode())}


def check_manifest(folder: Path, name: str, roots: Roots) -> tuple[Json, str]:
    """Returns the manifest and its id."""
    data = regular(folder, f"{name}.manifest.json").read_bytes()
    signature = read_text(regular(folder, f"{name}.manifest.sig"))
    manifest = parse(data)
    kind = (manifest["schema"], manifest["algorithm"])
    require(kind == ("lex-artifacts/1", "ECDSA-P256-SHA256"), f"{name}: unknown kind of manifest")
    require(manifest["files"], f"{name}: the manifest lists nothing")
    require(all(isinstance(v, str) for v in manifest["sources"].values()), "a source is no string")
    require(manifest["key_id"] in roots.keys, f"{name}: the manifest's key is not trusted")
    key = roots.keys[manifest["key_id"]]
    require(signed(key.public, signature, data), f"{name}: the manifest's signature is wrong")
    if digest(data) not in key.kept:
        require(key.active, f"{name}: the manifest's key is retired or revoked")
        others = approvers(manifest, roots) if name == "release" else set()
        require(len(others | {key.fingerprint}) >= roots.threshold, f"{name}: too few signers")
    return manifest, digest(data)


def check_identity(stated: Json, repository: str, tag: str) -> None:
    same = stated["release_repository"].lower() == repository.lower()
    require(same, "the release is of another repository")
    require(stated["release_tag"] == tag, "the release has another tag")


def check_bytes(folder: Path, expected: Listing) -> None:
    for path, stated in expected.items():
        with regular(folder, path).open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
            require((file.tell(), found) == stated, f"{path!r} is not the signed file")


def check_folder(folder: Path, expected: Listing, manifests: list[str], empty: list[str]) -> None:
    """Requires these files and empty folders, and nothing else but the signed manifests."""
    check_bytes(folder, expected)
    for path in empty:
        require(inside(folder, path).is_dir(), f"the empty folder {path!r} is missing")
    known = {*expected, *(f"{m}.manifest.{end}" for m in manifests for end in ("json", "sig"))}
    folders = [folder]
    while folders:
        for entry in folders.pop().iterdir():
            path = entry.relative_to(folder).as_posix()
            if entry.is_symlink() or not entry.is_dir():
                require(path in known, f"{path!r} is not of the release")
            elif path != ".evidence":
                require(path in empty or any(entry.iterdir()), f"{path!r} is not of the release")
                folders.append(entry)


def check_files(folder: Path, roots: Roots, repository: str, tag: str) -> None:
    manifest, _ = check_manifest(folder, "release", roots)
    sources, assets = manifest["sources"], listing(manifest["files"], "path")
    check_identity(sources, repository, tag)

    conditions = {
        "SHA256SUMS": True,
        "release.intoto.jsonl": True,
        "release.sigstore.json": "pin" in sources,
        "release.tree.json": "pin" in sources and "release.tree.json" in assets,
        "model.sig": "model_signature" in sources,
        "release.approvals.jsonl": "approvals" in sources,
    }
    names = [name for name, holds in conditions.items() if holds]
    require(set(names) <= set(assets), "the manifest lacks an added asset")
    added = {name: assets[name] for name in names}
    carriers = {name: stated for name, stated in assets.items() if name not in added}

    files, programs, empty_folders = carriers, set(), []
    if "release.tree.json" in added:
        data = regular(folder, "release.tree.json").read_bytes()
        require(digest(data) == added["release.tree.json"][1], "the tree is not the signed one")
        tree = parse(data)
        entries = [file for group in tree["groups"] for file in group["files"]]
        files, empty_folders = listing(entries, "path"), tree.get("empty_folders", [])
        programs = {file["path"] for file in entries if file.get("executable")}
        if "SHA256SUMS" in files:
            carriers["SHA256SUMS"] = added["SHA256SUMS"]
        stated = listing([asset for group in tree["groups"] for asset in group["assets"]], "name")
        require(stated == carriers, "the tree's assets are not those of the manifest")
        require(all(files.get(n, s) == s for n, s in added.items()), "a file hides an added asset")

    # Python orders strings by code point, which is also the order of their bytes in UTF-8.
    lines = ["lexops-listing/1"]
    for path, (size, sha256) in sorted(files.items()):
        lines.append(f"{'program' if path in programs else 'file'} {sha256} {size} {path}")
    lines += [f"folder {path}" for path in sorted(empty_folders)]
    pin = digest("".join(f"{line}\n" for line in lines).encode())
    require(sources.get("pin", pin) == pin, "the files do not have the manifest's pin")

    check_folder(folder, added | files, ["release"], empty_folders)
    for path in programs if os.name == "posix" else ():
        require(inside(folder, path).stat().st_mode & 0o100, f"{path!r} is not executable")


def check_index(folder: Path, roots: Roots, repository: str, tag: str) -> None:
    found = [file.name for file in folder.glob("index-*.manifest.json")]
    require(len(found) == 1, "the folder does not have one release's manifest")
    publisher = found[0].removeprefix("index-").removesuffix(".manifest.json")
    names = [f"{kind}-{publisher}" for kind in ("index", "retrieval-benchmark", "staging-cleanup")]
    manifests, ids = zip(*(check_manifest(folder, name, roots) for name in names), strict=True)
    require(len({m["key_id"] for m in manifests}) == 1, "the manifests name different keys")

    assets = listing([file for manifest in manifests for file in manifest["files"]], "path")
    check_folder(folder, assets, names, [])
    require(f"{names[0]}.db" in assets, "the manifest does not list the index")
    for name, manifest in zip(names[1:], manifests[1:], strict=True):
        paths = [file["path"] for file in manifest["files"]]
        require(paths == [f"{name}.json"], f"{name}: the manifest lists other assets")

    report, receipt = (parse(regular(folder, f"{n}.json").read_bytes()) for n in names[1:])
    stated = (receipt["index_manifest_sha256"], receipt["benchmark_manifest_sha256"])
    require(stated == ids[:2], "the receipt names other manifests")
    check_bytes(folder, listing(receipt["public_assets"], "name"))
    require(receipt["publisher"] == publisher, "the receipt names another publisher")
    ticket_tag = f"index-{publisher}-{receipt['queue_ticket_id']}"
    require(receipt["release_tag"] == ticket_tag, "the receipt's tag is not its ticket's")
    check_identity(receipt, repository, tag)
    require(report["manifest_id"] == ids[0], "the report names another manifest")
    same = report["activation_gate_passed"] == receipt["semantic_activation"]
    require(same, "the report and the receipt disagree on activation")

    stamp = check_stamp(regular(folder, f"{names[0]}.db"))
    for key, member in {
        "collection": "publisher",
        "corpus_commit": "corpus_commit",
        "articles_commit": "articles_commit",
        "code_commit": "build_code_commit",
        "builder_code_commit": "build_code_commit",
    }.items():
        require(stamp.get(key) == receipt[member], f"the stamp's {key} is not the receipt's")


def field(value: str | float | None) -> bytes:
    """Writes a value as the content digest takes it."""
    if isinstance(value, float):
        number = Decimal(repr(value)).normalize()
        if value == 0 or 1e-4 <= abs(value) < 1e15:
            return f"{number:f}".encode()
        return f"{number.scaleb(-number.adjusted()):f}E{number.adjusted():+03}".encode()
    return b"" if value is None else str(value).encode()


def check_stamp(file: Path) -> dict[str, str]:
    """Returns the stamp's rows."""
    with closing(sqlite3.connect(f"{file.resolve().as_uri()}?immutable=1", uri=True)) as db:
        stamp: dict[str, str] = unique(db.execute("SELECT k, v FROM stamp LIMIT 129").fetchall())
        require(len(stamp) <= 128, "the stamp has too many rows")
        require(stamp["schema"] in ("lex-index/2", "lex-index/3"), "the index has another schema")

        keys = sorted(set(stamp) - {"signature", "public_key"}, key=lambda k: k.encode("utf-16-be"))
        text = "\n".join(f"{key}={stamp[key]}" for key in keys)
        holds = signed(public_key(stamp["public_key"]), stamp["signature"], text.encode())
        require(holds, "the stamp's signature is wrong")

        content = hashlib.sha256()
        for query in PLAIN_QUERIES:
            for row in db.execute(query):
                content.update(b"|".join(map(field, row)) + b"\n")
        tables = {row[0] for row in db.execute("SELECT name FROM sqlite_master WHERE type='table'")}
        if {"work_publisher_metadata", "document_roles"} <= tables:
            for query in COUNTED_QUERIES:
                for row in db.execute(query):
                    for value in row:
                        data = field(value)
                        content.update(b"-1:" if value is None else b"%d:%b" % (len(data), data))
                    content.update(b"\n")
        require(content.hexdigest() == stamp["content_digest"], "the content digest is wrong")

        if stamp["schema"] == "lex-index/3":
            query = "SELECT text_sha, encoding, original_size, payload FROM text_blobs"
            for sha256, encoding, size, payload in db.execute(query):
                require(encoding in ("raw", "br4"), f"the text {sha256} has an unknown encoding")
                data = brotli.decompress(payload) if encoding == "br4" else payload
                require((len(data), digest(data)) == (size, sha256), f"the text {sha256} is wrong")
    return stamp


def main() -> None:
    try:
        match sys.argv[1:]:
            case ["release", folder, roots, repository, tag]:
                of_files = Path(folder, "release.manifest.json").exists()
                check = check_files if of_files else check_index
                check(Path(folder), read_roots(Path(roots)), repository, tag)
            case ["stamp", file]:
                check_stamp(Path(file))
            case _:
                sys.exit(
                    "usage: verifier.py release FOLDER TRUST_ROOTS REPOSITORY TAG | stamp FILE"
                )
    except Refused as refusal:
        sys.exit(" ".join(str(refusal).splitlines()))
    except (
        OSError,
        KeyError,
        ValueError,
        TypeError,
        AttributeError,
        sqlite3.Error,
        brotli.error,
    ) as error:
        sys.exit(f"unreadable or malformed: {type(error).__name__}: {error}".splitlines()[0])


if __name__ == "__main__":
    main()
