"""Install the last commit as a user would, from a wheel and from a git URL, and run the demo.

Each install gets a new environment outside the checkout, and nothing on its PATH but that
environment and git, so no compiler. It needs a package index.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
URL = f"git+{ROOT.as_uri()}"
REQUIRED = {"shoal/py.typed", "shoal/plugins/include/shoal_plugin.h"}


def output(*command: str | Path, folder: Path = ROOT, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


class Environment:
    def __init__(self, python: str, folder: Path) -> None:
        output(python, "-m", "venv", folder)
        self._folder, self._bin = folder, folder / "bin"
        (self._bin / "git").symlink_to(shutil.which("git") or sys.exit("git is not on the PATH."))
        left_out = ("PYTHON", "SHOAL_", "CUDA_HOME", "CUDA_PATH")
        self._env = {k: v for k, v in os.environ.items() if not k.startswith(left_out)}
        self._env |= {"PATH": str(self._bin), "SHOAL_CACHE_DIR": str(folder / "cache")}

    def run(self, program: str, *args: str | Path) -> str:
        return output(self._bin / program, *args, folder=self._folder, env=self._env)

    def installed_files(self) -> set[str]:
        (package,) = self._folder.glob("lib/*/site-packages/shoal")
        return {path.relative_to(package.parent).as_posix() for path in package.rglob("*")}


def require_complete(subject: str, files: set[str]) -> None:
    committed = output("git", "ls-tree", "-r", "--name-only", "HEAD:src").splitlines()
    if missing := sorted(REQUIRED.union(committed) - files):
        sys.exit(f"{subject} lacks {', '.join(missing)}.")
    headers = sum(name.endswith((".cuh", ".h")) for name in files)
    print(f"{subject} holds all {len(committed)} files of src/, {headers} of them headers")


def build_wheel(folder: Path) -> Path:
    builder = Environment(sys.executable, folder / "builder")
    builder.run("pip", "wheel", "--no-deps", "--wheel-dir", folder, URL)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        require_complete(wheel.name, set(archive.namelist()))
    return wheel


def check(python: str, source: str, folder: Path) -> None:
    environment = Environment(python, folder)
    print(f"\n{environment.run('python', '--version').strip()}, from {source}")
    environment.run("pip", "install", source)
    require_complete("The install", environment.installed_files())
    print(environment.run("shoal", "info").splitlines()[0])
    print(environment.run("shoal", "demo"), end="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="*", default=[sys.executable], help="interpreters to try")
    pythons = [
        shutil.which(p) or sys.exit(f"There is no {p}.") for p in parser.parse_args().pythons
    ]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        wheel = build_wheel(folder)
        for at, python in enumerate(pythons):
            for name, source in (("wheel", str(wheel)), ("git", URL)):
                check(os.path.abspath(python), source, folder / f"{name}{at}")


if __name__ == "__main__":
    main()
