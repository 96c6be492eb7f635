"""Discovery, against scripts that answer as the real programs are documented to."""

import pytest

from kuntur.config.load import config_from_text
from kuntur.errors import KunturError
from kuntur.worker.discovery import discover

NVIDIA_SMI = """
[ "$1" = -q ] && echo 'CUDA Version                              : 12.4' && exit
case $1 in *compute_cap) [ -z "$OLD" ] || exit 2; a=', 8.0'; b=', 7.5';; esac
echo "0, GPU-0a1b2c3d-1111-2222-3333-444455556666, NVIDIA A100-SXM4-40GB, 40960$a"
echo "1, GPU-ffeeddcc-1111-2222-3333-444455556666, Tesla T4, [N/A]$b"
"""


@pytest.fixture
def find(tmp_path):
    def find(programs, config="", **environ):
        for name, script in programs.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        return discover(config_from_text(config), {"PATH": str(tmp_path), **environ}, 1)

    return find


def test_gpus_are_found_with_their_properties(find):
    gpus = find({"nvidia-smi": NVIDIA_SMI}).inventories["GPUs"]
    assert gpus.units["GPU-0a1b2c3d"] == {
        "Id": "GPU-0a1b2c3d",
        "DeviceName": "NVIDIA A100-SXM4-40GB",
        "DeviceUuid": "0a1b2c3d-1111-2222-3333-444455556666",
        "GlobalMemoryMb": 40960,
        "Capability": 8.0,
        "DriverVersion": 12.4,
        "MaxSupportedVersion": 12040,
    }
    assert "GlobalMemoryMb" not in gpus.units["GPU-ffeeddcc"]
    assert gpus.attrs == {"CUDADriverVersion": 12.4, "CUDAMaxSupportedVersion": 12040}


@pytest.mark.parametrize(
    ("config", "environ", "units"),
    [
        ("", {"OLD": "yes"}, ["GPU-0a1b2c3d", "GPU-ffeeddcc"]),
        ("", {"CUDA_VISIBLE_DEVICES": "1"}, ["GPU-ffeeddcc"]),
        ("", {"CUDA_VISIBLE_DEVICES": "GPU-0a1b"}, ["GPU-0a1b2c3d"]),
        ("", {"CUDA_VISIBLE_DEVICES": ""}, []),
        ("STARTD_DETECT_GPUS =", {}, []),
    ],
)
def test_only_gpus_that_the_worker_may_use_are_offered(find, config, environ, units):
    found = find({"nvidia-smi": NVIDIA_SMI}, config, **environ).inventories
    assert [unit for gpus in found.values() for unit in gpus.units] == units


def test_a_broken_driver_or_runtime_is_logged_and_not_offered(find, caplog):
    hardware = find({"nvidia-smi": "echo no driver; exit 9", "podman": "exit 1"})
    assert (hardware.inventories, hardware.podman) == ({}, None)
    assert "ended with status 9: no driver" in caplog.text
    assert "no containers are run with podman" in caplog.text


def test_a_runtime_is_found_unless_it_is_turned_off(find):
    programs = {"singularity": "echo version 4"}
    assert find(programs).apptainer.version == "version 4"
    assert find(programs, "SINGULARITY =").apptainer is None


def test_an_inventory_command_names_units_and_their_properties(find, tmp_path):
    script = """echo 'DetectedLanes = "n-1, s"'; echo 'n_1 = [Width = 2]'; echo 'Paved = true'"""
    config = f"MACHINE_RESOURCE_INVENTORY_Lanes = {tmp_path}/lanes"
    lanes = find({"lanes": script}, config).inventories["Lanes"]
    assert lanes == (2, {"n-1": {"Id": "n-1", "Width": 2}, "s": {"Id": "s"}}, {"Paved": True})

    with pytest.raises(KunturError, match=r"config:1: .* printed no DetectedLanes"):
        find({"lanes": "echo 'Other = 1'"}, config)
