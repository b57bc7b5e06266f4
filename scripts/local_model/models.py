"""A model as a GGUF file: the user's own, or one from Hugging Face that is kept in the cache."""

from __future__ import annotations

import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from collections.abc import Mapping
from pathlib import Path

from . import servers
from .packages import CACHE, LLAMA_CPP, MODEL_TOOLS, OLLAMA, Package, Unavailable

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DOWNLOAD = """import sys, huggingface_hub
huggingface_hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2], allow_patterns=sys.argv[3:])"""


def is_smollm2(name: str) -> bool:
    return "smollm2" in name.lower()


def server_flags(name: str) -> list[object]:
    """SmolLM2's own chat template knows no tools, and with sampling it seldom gets a call right."""
    return ["--chat-template-file", Path(__file__).with_name("smollm2.jinja"), "--temp", 0] if is_smollm2(name) else []


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def get(name: str) -> Path:
    """Gets the model and its server. Before it downloads anything, it says so, and on a terminal asks."""
    if name.lower().endswith(".gguf") or Path(name).is_file():
        if not Path(name).is_file():
            raise Unavailable(f"The model cannot be had: there is no file {name}")
        _announce({}, [LLAMA_CPP])
        return Path(name).resolve()
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise Unavailable(f'The model "{name}" is neither a GGUF file nor a name such as {DEFAULT}')
    model = CACHE / "models" / f"{name.replace('/', '--')}.gguf"
    model.parent.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another run may be getting the same
        if model.exists():
            _announce({}, [LLAMA_CPP])
            return model
        files = _choose_files(name, _list_files(name))
        converts = not any(file.endswith(".gguf") for file in files)
        title = f"{name} from Hugging Face" + (", which is then converted to about half that size" if converts else "")
        _announce({title: sum(files.values())}, [LLAMA_CPP, MODEL_TOOLS, *([OLLAMA] if converts else [])])
        work = model.with_suffix(".partial")  # an interrupted download goes on from here
        download, conversion = work / "files", work / "ollama"
        try:
            failure = f"The model {name} cannot be downloaded"
            _run_tool(failure, "-c", DOWNLOAD, name, download, *files, shows_progress=True)
            (_convert(name, download, conversion) if converts else download / next(iter(files))).rename(model)
        except BaseException:
            shutil.rmtree(conversion, ignore_errors=True)
            _say_what_stays(work)
            raise
        shutil.rmtree(work)
    return model


def _say_what_stays(work: Path) -> None:
    size = sum(path.stat().st_size for path in work.rglob("*") if path.is_file())
    if size:
        say(f"The download of {size / 1e6:,.0f} MB stays for another try. To free the space, remove {work}")


def _list_files(name: str) -> dict[str, int]:
    hub = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
    token = {"authorization": f"Bearer {os.environ['HF_TOKEN']}"} if os.environ.get("HF_TOKEN") else {}
    try:
        with urllib.request.urlopen(
            urllib.request.Request(f"{hub}/api/models/{name}/tree/main", headers=token), timeout=30
        ) as reply:
            return {entry["path"]: entry["size"] for entry in json.load(reply) if entry["type"] == "file"}
    except (OSError, ValueError) as error:
        raise Unavailable(f"The model {name} cannot be had from {hub}: {error}") from error


def _choose_files(name: str, files: Mapping[str, int]) -> dict[str, int]:
    whole = [file for file in files if file.endswith(".gguf") and not re.search(r"mmproj|-of-\d", file)]
    if whole:
        # conda-forge's build for CPUs runs Q8_0 over twice as fast as the smaller forms.
        best = min(whole, key=lambda file: ("q8_0" not in file.lower(), "q4_k_m" not in file.lower(), files[file]))
        return {best: files[best]}
    if not any(file.endswith(".safetensors") for file in files):
        raise Unavailable(f"The model {name} cannot be had: it has neither safetensors nor a GGUF file in one piece")
    return {file: size for file, size in files.items() if file.endswith((".safetensors", ".json", ".jinja", ".model"))}


def _announce(sizes: Mapping[str, int], packages: list[Package]) -> None:
    missing = [package for package in packages if not package.find()]
    sizes = {**sizes, **{f"{package.title} from conda-forge": package.download_size() for package in missing}}
    if not sizes:
        return
    say(f"To run a model on this machine, these are downloaded once, into {CACHE}:")
    for title, size in sizes.items():
        say(f"  {size / 1e6:6,.0f} MB  {title}" if size else f"  {'at hand':>9}  {title}")
    if sys.stdin.isatty():
        print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise Unavailable("Nothing was downloaded")
    for package in missing:
        package.get()


def _run_tool(failure: str, *arguments: object, shows_progress: bool = False) -> None:
    command = [str(MODEL_TOOLS.get()), *map(str, arguments)]
    env = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1"}
    errors = None if shows_progress and sys.stderr.isatty() else subprocess.PIPE
    done = subprocess.run(command, env=env, stdout=subprocess.DEVNULL, stderr=errors, text=True, check=False)
    if done.returncode != 0:
        raise Unavailable(": ".join([failure, *(done.stderr or "").splitlines()[-1:]]))


def _convert(name: str, download: Path, home: Path) -> Path:
    """Ollama converts, because conda-forge's llama.cpp has no converter."""
    say("Converting the model, which takes a minute or two.")
    shutil.rmtree(home, ignore_errors=True)  # what an attempt that was killed has left
    home.mkdir()
    with servers.ollama(home, f'FROM "{download}"\n', "--quantize", "q8_0"):
        (manifest,) = (path for path in (home / "models/manifests").rglob("*") if path.is_file())
    layers = json.loads(manifest.read_text(encoding="utf-8"))["layers"]
    digest: str = next(layer["digest"] for layer in layers if layer["mediaType"].endswith(".model"))
    converted = home / "models/blobs" / digest.replace(":", "-")
    if not is_smollm2(name):
        return converted
    # Ollama does not recognise this tokenizer, and the default splits JSON into tokens that the model never saw.
    mended = home / "mended.gguf"
    script = ["-m", "gguf.scripts.gguf_new_metadata", "--force", "--pre-tokenizer", "smollm"]
    _run_tool(f"The model {name} cannot be converted", *script, converted, mended)
    return mended
