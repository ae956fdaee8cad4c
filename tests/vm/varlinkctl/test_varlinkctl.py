"""Debian 13's varlinkctl is a client."""

import json

from vm.guest import run

LIBRARIES = "/opt/trixie/usr/lib/x86_64-linux-gnu"


def varlinkctl(*arguments):
    return run(f"{LIBRARIES}/ld-linux-x86-64.so.2", "--library-path", f"{LIBRARIES}:{LIBRARIES}/systemd",
               "/opt/trixie/usr/bin/varlinkctl", *arguments)


def test_info_and_introspect(service):
    assert "Product: perfd" in varlinkctl("info", service.socket)
    interfaces = varlinkctl("list-interfaces", service.socket).split()
    assert {"org.varlink.service", "io.perfd", "io.perfd.Service"} <= set(interfaces)
    assert "method GetCounts(" in varlinkctl("introspect", service.socket, "io.perfd")
    # Where introspect shows a description that it cannot parse, list-methods refuses it.
    for interface in interfaces:
        assert f"{interface}." in varlinkctl("list-methods", service.socket, interface)


def test_call(service):
    parameters = json.dumps({"cgroups": ["/system.slice/perfd.service"], "events": ["cpu-clock"]})
    for options in ([], ["--more"]):
        reply = varlinkctl("call", *options, service.socket, "io.perfd.GetCounts", parameters)
        [row] = [row for row in json.loads(reply.lstrip("\x1e"))["cgroups"] if row["id"]]
        assert row["total"]["cpu-clock"] > 0
    assert json.loads(varlinkctl("call", service.socket, "io.perfd.Service.Reload", "{}")) == {}
