"""Has one build of lexops store all that a user might, for every later build to open.

Usage: make.py LEXOPS ARCHIVE

Run it once for each released format, and never again: tests/it/stored.rs reads the archives.
The keys in them were made for this, and protect nothing.
"""

import contextlib
import json
import os
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# A flow's run is bound to its folder, so the tests unpack the archive at this same path.
ROOT = Path("/tmp/lexops-stored")
LEXOPS = str(Path(sys.argv[1]).resolve())
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "HOME": str(ROOT),
    "GIT_CONFIG_NOSYSTEM": "1",
    # These name a run in its claim, in place of this machine's name.
    "GITHUB_REPOSITORY": "example/ops",
    "GITHUB_RUN_ID": "1",
    **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@invalid" for role in ("AUTHOR", "COMMITTER")},
}


def shell(script: str) -> None:
    subprocess.run(["sh", "-ec", script], env=ENVIRONMENT, check=True)


def lexops(line: str, exit_code: int = 0) -> Any:
    command = [LEXOPS, *shlex.split(line.removeprefix("lexops ")), "--json", "--quiet"]
    ran = subprocess.run(command, env=ENVIRONMENT, capture_output=True, check=False)
    if ran.returncode != exit_code:
        sys.exit(f"{line}: {ran.stderr.decode()}")
    return json.loads(ran.stdout)


def host_has(query: str) -> Callable[[], bool]:
    def is_so() -> bool:
        catalog = Path(".lexops/store/releases/catalog.sqlite")
        if any(Path(".lexops").rglob("*.sqlite-journal")):
            return False
        with contextlib.closing(sqlite3.connect(f"file:{catalog}?immutable=1", uri=True)) as db:
            return db.execute(query).fetchone() is not None

    return is_so


def kill_when(line: str, is_due: Callable[[], bool]) -> None:
    """Lets a command run a millisecond at a time, and kills it as soon as `is_due`."""
    with subprocess.Popen([LEXOPS, *shlex.split(line), "--quiet"], env=ENVIRONMENT) as child:
        while True:
            time.sleep(0.001)
            child.send_signal(signal.SIGSTOP)
            if not os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1]):
                sys.exit(f"{line}: it ended before it could be killed")
            if is_due():
                child.kill()
                return
            child.send_signal(signal.SIGCONT)


def half_uploaded(tag: str) -> Callable[[], bool]:
    return host_has(
        "SELECT 1 FROM assets JOIN releases ON release_id = releases.id "
        f"WHERE draft AND tag LIKE '{tag}'"
    )


def build(tag: str, flags: str = "") -> str:
    """Commits and builds a version of the tool. Gives the command that publishes it."""
    shell(
        f"echo {tag} > VERSION; git add -A; git commit -qm {tag}; "
        f"mkdir -p dist/{tag}; echo tool {tag} > dist/{tag}/tool.txt"
    )
    return f"publish files dist/{tag} --tag {tag} {flags}"


def tool() -> None:
    shell("git init -q --template= -b main; printf '/dist\\n/fetched\\n' > .gitignore")
    Path("notes.md").write_text("What is new.\n")
    lexops("init")
    lexops(build("v1.0.0"))
    lexops("key rotate")
    lexops(build("v2.0.0"))
    lexops(build("v3.0.0-rc.1", "--prerelease"))
    lexops("fetch v2.0.0 --out fetched")
    # A channel that follows the order of publication, down to a lower version.
    lexops(build("v0.9.0", "--channel edge"))
    lexops(build("v0.8.0", "--channel edge"))
    # Killed when public, and sealed to take its channel to a lower version.
    lexops(build("v1.0.2", "--channel lts"))
    public = host_has("SELECT 1 FROM releases WHERE tag = 'v1.0.1' AND NOT draft")
    kill_when(build("v1.0.1", "--channel lts"), public)
    kill_when(build("v0.1.0", "--repo Local/Other --channel other"), half_uploaded("v0.1.0"))
    kill_when(build("v2.1.0", "--notes-file notes.md"), half_uploaded("v2.1.0"))


def fleet() -> None:
    lexops("init --example .")
    lexops("fleet run")
    for publisher in ("alpha", "beta"):
        checkout = lexops(f"ticket checkout --publisher {publisher} --out ../work")
        subprocess.run(checkout["build_command"], env=ENVIRONMENT, check=True)
        shell(f"mv ../work/index-{publisher}.* build; rm -rf ../work")
    pair = "--db build/index-{0}.db --vectors build/index-{0}.vectors"
    # The flow's run waits for its last approval, with alpha staged.
    lexops("flow compile")
    run = f"flow run --input publisher=alpha --input queue_commit={checkout['queue_commit']}"
    lexops(lexops(run, 3)["next_command"])
    asked = lexops(run, 3)
    lexops(f"stage describe {pair.format('alpha')} --out {asked['work']['outputs'][0]['file']}")
    lexops(asked["next_command"])
    lexops(run, 3)
    lexops(f"stage upload --publisher beta {pair.format('beta')}")
    kill_when("publish index --publisher beta", half_uploaded("index-beta-%"))


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main() -> None:
    archive = Path(sys.argv[2]).resolve()
    shutil.rmtree(ROOT, ignore_errors=True)
    for make in (tool, fleet):
        (ROOT / make.__name__).mkdir(parents=True)
        os.chdir(ROOT / make.__name__)
        make()
    with tarfile.open(archive, "w:gz") as packed:
        for name in ("tool", "fleet"):
            packed.add(ROOT / name, name, filter=anonymous)
    shutil.rmtree(ROOT)


main()
