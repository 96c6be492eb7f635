import os

from kuntur.worker.sensors import Sensors


def test_using_a_console_device_resets_both_idle_times(tmp_path):
    device = tmp_path / "mouse"
    device.touch()
    os.utime(device, (0, 0))
    sensors = Sensors([str(device), "absent"])
    before = sensors.read()
    device.touch()
    after = sensors.read()
    assert after.keyboard_idle <= after.console_idle < before.console_idle
