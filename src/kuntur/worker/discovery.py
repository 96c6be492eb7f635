"""Finding a machine's GPUs, custom resources and container runtimes. All of this blocks."""

import contextlib
import csv
import logging
import re
import resource
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Final

from kuntur.classad.ad import Ad
from kuntur.classad.compiled import value_of
from kuntur.classad.formats import Form, read_ads
from kuntur.classad.plain import Attrs
from kuntur.config.settings import Config
from kuntur.errors import KunturError
from kuntur.worker.allowance import allowed_cpus, allowed_memory
from kuntur.worker.hardware import Hardware, Inventory, Runtime
from kuntur.worker.resources import GPUS

log = logging.getLogger(__name__)

_PATIENCE: Final = 30.0
_GPU_FIELDS: Final = "index,uuid,name,memory.total"
_SHORT_UUID: Final = len("GPU-01234567")


def discover(config: Config, environ: Mapping[str, str], disk: int) -> Hardware:
    inventories: dict[str, Inventory] = {}
    wants_gpus = (config.text("STARTD_DETECT_GPUS") or "false").lower() != "false"
    for name, knob in config.family("MACHINE_RESOURCE_INVENTORY_<name>").items():
        if "condor_gpu_discovery" in (config.text(knob) or ""):
            wants_gpus = True
        else:
            inventories[name] = _inventory(config, knob, name, environ)
    if wants_gpus and "gpus" not in map(str.lower, inventories) and (gpus := find_gpus(environ)):
        inventories[GPUS] = gpus
    apptainer = _runtime(config, "SINGULARITY", ("apptainer", "singularity"), environ)
    if podman := _runtime(config, "PODMAN", ("podman",), environ):
        podman = podman._replace(options=_own_limits())
    return Hardware(disk, inventories, apptainer, podman, allowed_cpus(), allowed_memory())


def _own_limits() -> tuple[str, ...]:
    """Left alone, Podman raises these two, and fails where the worker may not."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    processes = resource.getrlimit(resource.RLIMIT_NPROC)[1]
    # Podman lowers its own limit to this first.
    with contextlib.suppress(OSError, ValueError):
        most = int(Path("/proc/sys/kernel/pid_max").read_text())
        processes = most if processes == resource.RLIM_INFINITY else min(processes, most)
    return f"--ulimit=nofile={files}", f"--ulimit=nproc={processes}"


def find_gpus(environ: Mapping[str, str]) -> Inventory | None:
    """Those that `nvidia-smi` lists, less any that `CUDA_VISIBLE_DEVICES` hides from the worker."""
    if (program := shutil.which("nvidia-smi", path=environ.get("PATH"))) is None:
        return None

    def query(fields: str) -> str:
        return _output([program, f"--query-gpu={fields}", "--format=csv,noheader,nounits"], environ)

    try:
        try:
            table = query(f"{_GPU_FIELDS},compute_cap")
        except KunturError:  # older drivers do not know the last field
            table = query(_GPU_FIELDS)
        cuda = re.search(r"CUDA Version\s*:\s*(\d+)\.(\d+)", _output([program, "-q"], environ))
    except KunturError as error:
        log.warning("no GPUs are offered: %s", error)
        return None
    units = {}
    for row in csv.reader(table.splitlines(), skipinitialspace=True):
        if len(row) >= 4 and row[1].startswith("GPU-") and _is_visible(row[0], row[1], environ):
            units[row[1][:_SHORT_UUID]] = _gpu(row, cuda)
    if not units:
        return None
    first = next(iter(units.values()))
    common = (key for key in first if all(unit.get(key) == first[key] for unit in units.values()))
    return Inventory(len(units), units, {f"CUDA{k}": first[k] for k in common if k != "Id"})


def _gpu(row: list[str], cuda: re.Match[str] | None) -> Attrs:
    _, uuid, name, memory, *capability = row
    gpu: Attrs = {"Id": uuid[:_SHORT_UUID], "DeviceName": name, "DeviceUuid": uuid[len("GPU-") :]}
    # What the driver cannot tell reads "[N/A]".
    if memory.isdecimal():
        gpu["GlobalMemoryMb"] = int(memory)
    if capability and re.fullmatch(r"\d+\.\d+", capability[0]):
        gpu["Capability"] = float(capability[0])
    if cuda:
        gpu["DriverVersion"] = float(f"{cuda[1]}.{cuda[2]}")
        gpu["MaxSupportedVersion"] = 1000 * int(cuda[1]) + 10 * int(cuda[2])
    return gpu


def _is_visible(index: str, uuid: str, environ: Mapping[str, str]) -> bool:
    if (visible := environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return True
    words = visible.replace(",", " ").split()
    return any(word == index or (word[:4] == "GPU-" and uuid.startswith(word)) for word in words)


def _inventory(config: Config, knob: str, name: str, environ: Mapping[str, str]) -> Inventory:
    """The command prints `Detected<name>`, a quantity or a list, and an ad for any unit."""
    try:
        text = _output(shlex.split(config.text(knob) or ""), environ)
        ad = Ad()
        for each in read_ads(text, Form.OLD, file="its output"):
            ad.update(each)
    except (KunturError, ValueError) as error:
        fix = f"it must print Detected{name} = ..."
        raise KunturError(f"{knob}: {error}", fix=fix, place=config.place(knob)) from None
    detected = value_of(ad, f"Detected{name}")
    ad.pop(f"Detected{name}")
    if type(detected) is int and detected >= 0:
        return Inventory(detected, {}, ad.to_attrs())
    if type(detected) is not str:
        raise KunturError(
            f"{knob} printed no Detected{name}",
            fix=f'print Detected{name} = 4, or Detected{name} = "first, second"',
            place=config.place(knob),
        )
    common = _take_ad(ad, "Common")
    units = {
        unit: {"Id": unit, **common, **_take_ad(ad, unit.replace("-", "_"))}
        for unit in detected.replace(",", " ").split()
    }
    return Inventory(len(units), units, ad.to_attrs())


def _take_ad(ad: Ad, name: str) -> Attrs:
    if not isinstance(nested := value_of(ad, name), Ad):
        return {}
    ad.pop(name)
    return nested.to_attrs()


def _runtime(
    config: Config, knob: str, names: tuple[str, ...], environ: Mapping[str, str]
) -> Runtime | None:
    if config.place(knob):  # set to nothing, it turns the runtime off
        names = (text,) if (text := config.text(knob)) else ()
    for name in names:
        if path := shutil.which(name, path=environ.get("PATH")):
            try:
                return Runtime(path, _output([path, "--version"], environ).strip()[:200])
            except KunturError as error:
                log.warning("no containers are run with %s: %s", name, error)
        elif config.place(knob):
            log.warning("%s: %s names %s, which is no program", config.place(knob), knob, name)
    return None


def _output(argv: list[str], environ: Mapping[str, str]) -> str:
    try:
        done = subprocess.run(
            argv,
            env=environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE,
        )
    except subprocess.TimeoutExpired:
        raise KunturError(f"{argv[0]} gave no answer in {_PATIENCE:g} s") from None
    except OSError as error:
        raise KunturError(f"cannot run {argv[0]}: {error.strerror}") from None
    if done.returncode:
        said = (done.stderr or done.stdout).strip()[:200]
        raise KunturError(f"{argv[0]} ended with status {done.returncode}: {said}")
    return done.stdout
