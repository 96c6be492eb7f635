"""Hosts in namespaces of their own, on a bridge that has no link to anything else."""

import subprocess
from contextlib import ExitStack, contextmanager

import psutil

# The first process of a host. It reaps orphans, and ends when its input closes. The kernel then
# kills all else on that host, so nothing outlives a test, however the test ends.
_FIRST = ["sh", "-c", "echo; exec env --ignore-signal=CHLD cat"]
_APART = ["--net", "--uts", "--pid", "--mount"]


class Namespace:
    def __init__(self, pid):
        self.pid = pid
        self.net = f"/proc/{pid}/ns/net"

    def within(self, command, cwd="/"):
        return ["nsenter", f"--target={self.pid}", *_APART, "env", f"--chdir={cwd}", *command]

    def orphans(self):
        """Find its processes so, never by a pid file: the id in one means another process here."""
        return psutil.Process(self.pid).children()

    def ip(self, *lines):
        command = ["nsenter", f"--net={self.net}", "ip", "-batch", "-"]
        subprocess.run(command, input="\n".join(lines), text=True, check=True)


@contextmanager
def _namespace():
    command = ["unshare", *_APART, "--mount-proc", "--kill-child", *_FIRST]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline(), "namespaces need root"
        [first] = psutil.Process(holder.pid).children()
        yield Namespace(first.pid)


class Network:
    def __init__(self, switch, hosts):
        self._switch = switch
        self.hosts = hosts
        self.addresses = {name: f"192.0.2.{n}" for n, name in enumerate(hosts, 1)}
        macs = {name: f"02:00:00:00:00:{n:02x}" for n, name in enumerate(hosts, 1)}
        switch.ip("link add name hub type bridge", "link set dev hub up")
        for name, host in hosts.items():
            switch.ip(
                f"link add name to-{name} type veth peer name eth0 netns {host.pid}",
                f"link set dev to-{name} master hub up",
            )
            host.ip(
                "link set dev lo up",
                f"link set dev eth0 address {macs[name]} up",
                f"address add {self.addresses[name]}/24 dev eth0",
                # Or a failed ARP would report a partition, which is kinder than silence.
                *(
                    f"neighbour add {self.addresses[other]} lladdr {macs[other]} dev eth0"
                    for other in hosts.keys() - {name}
                ),
            )
            subprocess.run(host.within(["hostname", name]), check=True)

    @contextmanager
    def cut_off(self, name):
        """Its packets vanish, in both directions, and nobody is told."""
        self._switch.ip(f"link set dev to-{name} nomaster")
        try:
            yield
        finally:
            self._switch.ip(f"link set dev to-{name} master hub")


@contextmanager
def private_network(names):
    with ExitStack() as stack:
        switch = stack.enter_context(_namespace())
        yield Network(switch, {name: stack.enter_context(_namespace()) for name in names})
