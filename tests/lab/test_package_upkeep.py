"""Packages built from a clone, under systemd: reload, sandbox, upgrade, watchdog and purge."""
import re

import pytest

import lab
import packaged
from packaged import UNITS, answer, unit

pytestmark = pytest.mark.slow

METHODS = ("bpf-raw", "perf")
UUID = "5f0c6a52-0000-4000-8000-000000000001"
STATUS = f"""<domstatus><domain><uuid>{UUID}</uuid><metadata>
<n:instance xmlns:n='http://openstack.org/xmlns/libvirt/nova/1.1'><n:name>shop-db</n:name>
</n:instance></metadata></domain></domstatus>"""

SCRIPT = packaged.FLEET + rf"""
ask() {{ kvmfleet "${{@:2}}" --format json >$1.json; }}
has() {{ ask "${{@:2}}" 2>/dev/null && grep -q "$1" $2.json; }}
state started

echo 'label = rack=r12' >>/etc/kvmfleet/agent.conf
systemctl reload $units
await has r12 reloaded report --by rack
echo 'intervall = 2s' >>/etc/kvmfleet/agent.conf
systemctl reload kvmfleet-agent || touch reload-refused
sed -i '$d' /etc/kvmfleet/agent.conf
state reloaded

# Each of these guests is known by something that a sandbox could hide.
chmod 666 /dev/kvm
tenant='setpriv --reuid 77 --regid 77 --clear-groups'
mkdir -p /run/libvirt/qemu /sys/fs/cgroup/kubepods.slice
install -m 600 status.xml /run/libvirt/qemu/instance-01.xml
$tenant guest H 1000000 1 -name guest=instance-01 -uuid {UUID} -object id=masterKey0 &
(
    echo 0 >/sys/fs/cgroup/kubepods.slice/cgroup.procs
    exec $tenant guest H 1000000 1 -name guest=bank_vault -object id=masterKey0
) &
$tenant guest H 1000000 1 -append "$(printf %5000s x)" -name guest=long-line &
GUEST_ANONYMOUS=1 $tenant guest cF 1 2 -name guest=asleep &
await sh -c "[ \$(grep -l kvm_vcpu_block /proc/$!/task/*/wchan | wc -l) = 2 ]"

printf 'allow-trace = yes\nperf-budget = unlimited\n' >>/etc/kvmfleet/agent.conf
for method in {" ".join(METHODS)}; do
    printf "capture = $method\nlabel = run=$method\n" >>/etc/kvmfleet/agent.conf
    systemctl restart kvmfleet-agent
    for name in shop-db vault long-line asleep; do
        await has $name $method.guests report --label run=$method --event state --by guest,vcpu
    done
    ask $method.host host hv --label run=$method
    ask $method.trace trace --host hv --for 4s
    sed -i '/^capture\|^label = run/d' /etc/kvmfleet/agent.conf
done
ask local host hv --local --for 2s
ask first report --since 1h --label run=bpf-raw --guest web-1 --key cpuid

# What the agent measures now can reach the archive only through its spool.
systemctl stop kvmfleet-aggregator
systemctl restart kvmfleet-agent
guest c 700 1 -name guest=spooled
sha256sum /etc/kvmfleet/* /var/lib/kvmfleet-agent/identity.pem >kept
state old
rm ~/*.deb
cp newer/*.deb ~
(cd; bash -e /scratch/upgrade)
state upgraded
sha256sum --check kept >still-kept || true
dpkg-query -W 'kvmfleet*' >versions
systemctl start kvmfleet-aggregator
await has '"count": *700' spooled report --since 1h --guest spooled --key cpuid
ask first-again report --since 1h --label run=bpf-raw --guest web-1 --key cpuid

mkdir /etc/systemd/system/kvmfleet-.service.d
printf '[Service]\nWatchdogSec=8s\nTimeoutAbortSec=1s\nRestartSec=0\n' \
    >/etc/systemd/system/kvmfleet-.service.d/hasty.conf
systemctl daemon-reload
systemctl restart $units
property() {{ systemctl show --value -p $2 $1; }}
has_pinged() {{
    local started=$(property $1 ActiveEnterTimestampMonotonic)
    (($(property $1 WatchdogTimestampMonotonic) > started + 1500000))
}}
is_back() {{ (($(property $1 NRestarts))) && systemctl -q is-active $1; }}
for unit in $units; do await has_pinged $unit; done
for unit in $units; do kill -STOP $(property $unit MainPID); done
for unit in $units; do await is_back $unit; done

dpkg --purge $units kvmfleet
state purged
find /etc/kvmfleet /var/lib/kvmfleet* -type f >left
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    lab.run("git", "clone", lab.PROJECT.as_uri(), clone)
    lab.run(clone / "deploy/build-packages")
    return sorted(clone.glob("dist/*.deb"))


def next_version(package, folder):
    """The same package, as a later version whose settings file has changed too."""
    tree = folder / package.stem
    lab.run("dpkg-deb", "--raw-extract", package, tree)
    control = tree / "DEBIAN/control"
    control.write_text(re.sub(r"^Version: .*", r"\g<0>+next", control.read_text(), flags=re.M))
    for settings in tree.glob("etc/kvmfleet/*.conf"):
        settings.write_text(settings.read_text() + "# A new comment.\n")
    lab.run("dpkg-deb", "-Znone", "--build", tree, folder / package.name)
    return folder / package.name


@pytest.fixture(scope="module")
def results(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("newer")
    files = {f"newer/{package.name}": next_version(package, folder) for package in packages}
    files |= {"status.xml": STATUS, "upgrade": packaged.steps("Upgrade")}
    return packaged.boot(packages, SCRIPT, tmp_path_factory.mktemp("installed"), files)


def test_lintian_has_no_error_or_warning(packages):
    assert sorted(path.name.split("_")[0] for path in packages) == ["kvmfleet", *UNITS]
    lab.run("lintian", "--fail-on", "error,warning", *packages)


def test_a_reload_applies_good_settings_and_refuses_bad_ones_without_a_restart(results):
    assert "r12" in [row["rack"] for row in answer(results, "reloaded")["rows"]]
    assert (results / "reload-refused").exists()
    assert "did you mean 'interval'" in (results / "journal").read_text()
    for name in UNITS:
        before, after = (unit(results, moment, name) for moment in ("started", "reloaded"))
        assert before["MainPID"] == after["MainPID"]


@pytest.mark.parametrize("method", METHODS)
def test_the_sandbox_hides_nothing_of_guests(results, method):
    rows = answer(results, f"{method}.guests")["rows"]
    assert {(row["guest"], row["vcpu"]) for row in rows} >= {
        ("web-1", 0), ("shop-db", 0), ("vault", 0), ("long-line", 0), ("asleep", 0), ("asleep", 1)}
    assert all(row["resident_bytes"] for row in answer(results, f"{method}.host")["rows"])


@pytest.mark.parametrize("method", METHODS)
def test_the_sandbox_hides_nothing_of_the_host(results, method):
    inside, outside = (answer(results, name)["host"] for name in (f"{method}.host", "local"))
    assert inside["capture"] == method
    assert [name for name in outside if outside[name] is not None and inside[name] is None] == []
    for fact in "cpu_model", "cpus_online", "halt_poll_ns", "boot_id", "transparent_huge_pages":
        assert inside[fact] == outside[fact] is not None


@pytest.mark.parametrize("method", METHODS)
def test_the_sandbox_hides_no_tracepoint_or_kernel_symbol(results, method):
    rows = answer(results, f"{method}.trace")["rows"]
    expected = {"tracepoint": "kvm_entry", "sleep": "kvm_vcpu_block", "softirq": "TIMER"}
    for event, key in expected.items():
        assert any(row["event"] == event and key in row["key"] for row in rows), event


def test_an_upgrade_keeps_settings_spool_and_archive(results):
    assert (results / "versions").read_text().count("+next") == 3
    changed = re.findall(r"(.*): FAILED", (results / "still-kept").read_text())
    assert changed == ["/etc/kvmfleet/aggregator.conf", "/etc/kvmfleet/kvmfleet.conf"]  # unedited
    assert [row["count"] for row in answer(results, "spooled")["rows"]] == [700]
    before, after = (answer(results, name)["rows"][0]["count"] for name in ("first", "first-again"))
    assert before == after > 0


def test_an_upgrade_restarts_only_what_ran(results):
    agent, aggregator = (unit(results, "upgraded", name) for name in UNITS)
    assert agent["SubState"] == "running"
    assert agent["MainPID"] != unit(results, "old", UNITS[0])["MainPID"]
    assert (aggregator["SubState"], aggregator["UnitFileState"]) == ("dead", "enabled")


@pytest.mark.parametrize("name", UNITS)
def test_the_watchdog_restarts_a_hung_service(results, name):
    assert f"{name}.service: Watchdog timeout" in (results / "journal").read_text()


def test_a_purge_stops_the_services_and_leaves_the_archive_and_its_keys(results):
    assert [unit(results, "purged", name)["MainPID"] for name in UNITS] == ["0", "0"]
    left = (results / "left").read_text().split()
    assert sorted(path for path in left if not path.startswith("/var/lib/kvmfleet/")) == [
        "/etc/kvmfleet/aggregator.pem", "/etc/kvmfleet/issuer.pem"]
    assert len(left) > 2
