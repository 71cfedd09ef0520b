"""What a tenant may be shown: redaction, and identities with a scope."""
import functools
import re
import subprocess
import time

import pytest

import streams
from clickhouse import Cluster, Member
from fleet import Aggregator, Peer, Processes, as_pulses, wait_for
from streams import Guest, Interval, Row, host, wire
from terminal import top

MS = 10**6
SHOP = (("project", "shop"),)
WEB = Guest("web", 11, uuid="11111111-0000-4000-8000-000000000001", labels=SHOP,
            tuning=(("pinned_cpus", "4,7777"), ("cpu_weight", 250)))
DB = Guest("db", 12, uuid="11111111-0000-4000-8000-000000000002", labels=SHOP)
BANK = (("project", "secret-bank"), ("secret-label", "x"))
VAULT = Guest("secret-vault", 987654, uuid="5ec4e700-0000-4000-8000-000000000003", labels=BANK)
# It has the name and the UUID of one of the shop's guests, and the next is named as the scope is.
TWIN = Guest("web", 987655, uuid=WEB.uuid, labels=BANK)
POSER = Guest("project=shop", 987656, labels=BANK)
TRACES = re.compile("secret|5ec4e700|98765[456]|7777|777 ?GiB", re.I)
WINDOW = ["--since", "2023-11-14T22:13:20Z", "--until", "2023-11-14T22:14:00Z"]
SECONDS = range(40)


def intervals(name, seconds=SECONDS, **fields):
    """The shop has guests on `shared` only. There, web waits 0.6 s of each second."""
    facts = host(name, {"cluster": "east", "owner": "secret-owner"}, cpus_online=7777,
                 cpus_available=7777, memory_bytes=777 << 30)
    for second in seconds:
        rows = [Row(other, "SECRET_EXIT", 7777, 1000) for other in (VAULT, TWIN, POSER)]
        rows += [Row(VAULT, "guest", event="state", time_ns=900 * MS),
                 Row(VAULT, "0x7777:POUT", 3, 1000, event="ioport")]
        if name == "shared":
            rows += [Row(WEB, "CPUID", 10, 1000), Row(DB, "CPUID", 5, 1000),
                     Row(WEB, "guest", event="state", time_ns=400 * MS),
                     Row(WEB, "wait", event="state", time_ns=600 * MS),
                     Row(DB, "guest", event="state", time_ns=1000 * MS),
                     Row(WEB, VAULT.name, 1, 200 * MS, event="wait", peer=VAULT),
                     Row(WEB, None, 1, 100 * MS, event="wait", peer=POSER),
                     Row(WEB, f"vhost-{VAULT.pid}", 1, 100 * MS, event="wait"),
                     Row(WEB, "secret-task", 1, 150 * MS, event="wait"),
                     Row(WEB, DB.name, 1, 50 * MS, event="wait", peer=DB)]
        extra = {}
        if second == 30:
            rows += [Row(None, "secret-irq", 1, 1000, event="irq", cpu=1, vcpu=None),
                     Row(rows[-1].guest, "secret-nic", 1, 1000, event="irq", cpu=1)]
            extra = dict(probes=streams.DEFAULT_PROBES | streams.HOSTWORK,
                         gaps={"LOST_EVENTS": 7777})
        yield Interval(facts, second, rows, **extra, **fields,
                       gauges=[(None, "memory_available_bytes", 7777), (WEB if name == "shared"
                               else VAULT, "resident_bytes", 1 << 20)])


def waits(kvmfleet, *source):
    rows = kvmfleet.json("report", "--event", "wait", "--by", "key", *source)["rows"]
    return {row["key"]: row["time_ns"] // len(SECONDS) // MS for row in rows}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("tenants") / "all"
    path.write_bytes(as_pulses(intervals("shared")))
    return path


@pytest.fixture(scope="module")
def tenant(kvmfleet, authority, tmp_path_factory):
    path = tmp_path_factory.mktemp("tenant") / "shop.pem"
    kvmfleet("pki", "issue", authority.folder, "reader", "shop", "--scope", "project=shop",
             "-o", path)
    return path


@pytest.fixture(scope="module", params=["sqlite", "clickhouse"])
def served(request, authority, tmp_path_factory):
    """An aggregator that has both hosts in every tier."""
    folder = tmp_path_factory.mktemp("served")
    with Processes(folder) as processes:
        if request.param == "sqlite":
            aggregator = Aggregator(processes, authority, folder / "archive").start()
            is_rolled = aggregator.is_rolled
        else:
            cluster = Cluster(processes, folder, nodes=1)
            aggregator = Member(processes, authority, cluster.options("tenants")).start()
            is_rolled = functools.partial(cluster.is_rolled, "tenants")
        for name in ("shared", "secret-host"):
            aggregator.send_pulses(name, list(intervals(name)))
        wait_for(is_rolled, "the tiers")
        yield aggregator


def test_an_export_holds_only_the_guests_of_its_filter(kvmfleet, recording, aggregator, tmp_path):
    path = tmp_path / "ticket"
    kvmfleet("export", "-i", recording, "--pid", WEB.pid, "-o", path)
    with open(path, "rb") as file:
        read = list(streams.read(file))
    assert {guest.pid for interval in read for guest in interval.guests} == {WEB.pid}
    assert not re.search(b"secret(?!-owner)", path.read_bytes(), re.I)
    assert waits(kvmfleet, "-i", path) == {"[another guest]": 450, "[host task]": 150}
    own = ["report", "--pid", WEB.pid, "--by", "key"]
    assert kvmfleet.json(*own, "-i", path)["rows"] == kvmfleet.json(*own, "-i", recording)["rows"]
    assert "other guests are hidden" in kvmfleet("hosts", "-i", path).stderr
    refusal = kvmfleet("import", path, *aggregator.source("operator"), status=1).stderr
    assert "--whole-host" in refusal

    rows = kvmfleet("export", "-i", recording, "--label", "project=shop", "--format", "csv").stdout
    assert "[another guest]" in rows and not TRACES.search(rows)
    for words in (["--guest", "db", "--whole-host"], ["--label", "cluster=east"]):
        kvmfleet("export", "-i", recording, *words, "-o", path)
        assert waits(kvmfleet, "-i", path) == waits(kvmfleet, "-i", recording)


def test_a_guest_with_a_label_names_only_guests_with_that_label(kvmfleet, recording):
    def guest(name, label, status=0):
        return kvmfleet("guest", name, "--label", label, "-i", recording, status=status)

    text = guest("web", "project=shop").stdout
    assert "[another guest]" in text and re.search(r"^db ", text, re.M)
    assert not TRACES.search(text.replace("secret-owner", ""))
    assert "vault" not in guest("secret-vaul", "project=shop", status=1).stderr
    assert "secret-vault" in guest("web", "cluster=east").stdout


def test_redact_hides_what_the_filter_leaves_out(kvmfleet, recording):
    source = ["-i", recording, "--label", "project=shop"]
    assert "secret-vault" in kvmfleet("explain", *source).stdout
    text = kvmfleet("explain", *source, "--redact").stdout
    assert "noisy-neighbour" in text and "[another guest]" in text and not TRACES.search(text)
    assert "--redact needs" in kvmfleet("report", "-i", recording, "--redact", status=2).stderr
    refusal = kvmfleet("trace", "--timehist", *source, "--redact", status=2).stderr
    assert "cannot be redacted" in refusal


def test_a_redacted_cause_does_not_point_to_names(kvmfleet, recording):
    answer = kvmfleet.json("explain", "-i", recording, "--label", "project=shop", "--redact",
                           "--threshold", "crowded-cpu=1%")
    causes = {each["rule"]: each["cause"].split(" on its CPUs")[0] for each in answer["rows"]}
    assert causes == {"noisy-neighbour": "Other guests ran", "crowded-cpu": "Other tasks ran"}


def test_redact_hides_which_cpus_a_guest_is_pinned_to(kvmfleet, recording):
    page = ["guest", "web", "--pid", WEB.pid, "-i", recording]
    assert re.search(r"^pinned_cpus +4,7777$", kvmfleet(*page).stdout, re.M)
    assert kvmfleet.json(*page, "--redact")["guests"][0]["tuning"] == dict(
        pinned_cpus="hidden", cpu_weight=250, cpu_quota_millicores=None, apicv_inhibits=None)


def test_redact_suggests_no_neighbour_for_a_mistyped_name(kvmfleet, recording, served):
    for source in (["-i", recording], [*served.source(), *WINDOW]):
        for words in (["guest", "secret-vaul"], ["report", "--guest", "secret-vaul"]):
            assert "secret-vault" in kvmfleet(*words, *source, status=1).stderr
            assert "vault" not in kvmfleet(*words, *source, "--redact", status=1).stderr
        said = kvmfleet("report", "--label", "project=sho", "--redact", *source, status=2).stderr
        assert "no host or guest that you can see has the label 'project'" in said


def test_a_scope_leaves_a_tenant_its_own_figures(kvmfleet, served, tenant):
    source = ["--server", served.address, "--identity", tenant, *WINDOW]
    for resolution in ("1s", "1m", "1h", "1d"):
        words = [*source, "--resolution", resolution]
        assert waits(kvmfleet, *words) == {"[another guest]": 400, "[host task]": 150, "db": 50}
        rows = kvmfleet.json("report", "--by", "host", *words)["rows"]
        assert [(row["host"], row["count"]) for row in rows] == [("shared", 15 * len(SECONDS))]
    rows = kvmfleet.json("report", *source)["rows"]
    assert [(row["key"], row["p99_ns"]) for row in rows] == [("CPUID", 1000)]
    assert kvmfleet("names", "guests", *source).stdout.split() == ["db", "web"]
    assert "did you mean 'web'" in kvmfleet("guest", "wev", *source, status=1).stderr
    assert "noisy-neighbour" in kvmfleet("explain", *source).stdout


def test_the_list_of_keys_has_their_scopes(kvmfleet, served, tenant, authority, tmp_path):
    operator = served.source("operator")
    kvmfleet("pki", "issue", authority.folder, "reader", "lab", "--scope", "project=lab",
             "--scope", "tier=gold", "-o", tmp_path / "lab.pem")
    kvmfleet("pki", "admit", tmp_path / "lab.pem", *operator)
    kvmfleet("pki", "revoke", "reader", "lab", *operator)
    kvmfleet("names", "guests", "--server", served.address, "--identity", tenant)

    def scopes():
        return re.findall(r"^(\w+) +(\w+) .* scope (\S+)$",
                          kvmfleet("pki", "list", *operator).stdout, re.M)
    wait_for(lambda: len(scopes()) > 1, "the note of the tenant's key")
    assert scopes() == [("reader", "lab", "project=lab,tier=gold"),
                        ("reader", "shop", "project=shop")]


def test_no_command_shows_a_tenant_a_trace_of_a_neighbour(kvmfleet, served, tenant, recording,
                                                          tmp_path):
    source = ["--server", served.address, "--identity", tenant]
    events = [["report", "--event", event, "--by", "host,pid,key"] for event in streams.EVENTS]
    answered = [
        ["hosts"], ["host", "shared"], ["guest", "web"], ["guest", WEB.uuid], ["explain"],
        ["history", "--by", "guest"], ["history", "--event", "wait", "--by", "key"],
        ["report", "--by", "project"], ["report", "--header"], ["top", "--once"],
        ["diff", "--baseline", "2023-11-14T22:12:40Z"], ["export"],
        ["export", "--resolution", "1h"], ["names", "hosts"], ["names", "guests"], ["events"]]
    refused = [["capacity", *WINDOW], ["trace", "--host", "shared"], ["import", recording],
               ["pki", "list"], ["rebalance", *WINDOW]]
    offline = {"stat", "columns", "backup", "generate"}
    listed = set(re.findall(r"^  (\w+) ", kvmfleet("--help").stdout, re.M))
    known = {words[0] for words in answered + refused} | offline
    assert listed >= known
    refused += [[command, *WINDOW] for command in listed - known]  # until it is shown to be safe

    def said(*words, status=None):
        done = kvmfleet(*words, *source, status=status)
        text = done.stdout + done.stderr
        text = text.replace(str(tmp_path), "").replace(served.address, "")
        assert not TRACES.search(text), words
        return done

    for words in answered:
        shown = []
        for form in ("table", "json", "csv", "folded", "html", "jsonl"):
            output = ["-o", tmp_path / "out"] * (words[0] == "export" and form == "table")
            shown += [said(*words, *WINDOW, "--format", form, *output).returncode == 0]
            assert not output or not re.search(b"(?i)secret", output[1].read_bytes())
        assert shown[0] and shown[4] == (words[0] in ("guest", "explain")), words
    for words in events:
        said(*words, *WINDOW, "--format", "json", status=0)
    for words in refused:
        assert re.search("scope|operator|unknown host", said(*words, status=1).stderr), words

    # What exists outside the scope is answered as what does not exist is.
    for flag, hidden in [("--host", "secret-host"), ("--guest", VAULT.name),
                         ("--guest", VAULT.uuid), ("--guest", POSER.name), ("--by", "owner"),
                         ("--by", "secret-label"), ("--label", "project=secret-bank"),
                         ("--pid", str(VAULT.pid))]:
        absent = hidden[:-1] + "9"
        one, other = (kvmfleet("report", flag, word, *source, *WINDOW, status=None)
                      for word in (hidden, absent))
        assert (one.stdout + one.stderr).replace(hidden, absent) == other.stdout + other.stderr


def test_a_tenant_shares_no_live_answer_with_others(kvmfleet, aggregator, tenant, processes):
    """Eight hosts are enough for digests, and the last pulses are in memory only."""
    epoch = (int(time.time()) - 40) // 10 * 10
    for name in ["shared", *(f"secret-{number}" for number in range(8))]:
        aggregator.send_pulses(name, list(intervals(name, range(35), epoch=epoch)),
                               is_open=True, stored=31)
    query = wire.Query(live=True, totals=True, default_span_ns=50 * 10**9,
                       tables=[wire.Selection(by=["guest"], facts=True, series_seconds=10)])
    reader = aggregator.connect("reader")
    shop = processes.enter_context(Peer(aggregator.port, tenant))
    assert shop.receive().HasField("welcome")
    for _ in range(5):
        reader.send_record(query=query)
        answer = shop.ask(query)
        assert "secret" in str(reader.receive()) and "secret" not in str(answer)
        assert {row.guest: row.count for row in answer.tables[0].rows}.keys() == {"web", "db"}
    wait_for(lambda: reader.ask(wire.Query(findings=True)).bulletin.is_ready, "the findings")
    assert not shop.ask(wire.Query(findings=True)).HasField("bulletin")
    query.scope.guests.labels.add(name="project", value="secret-bank")
    assert "secret" not in str(shop.ask(query))

    source = ["--server", aggregator.address, "--identity", tenant]
    with top(*source, "--since", "2m") as screen:
        text = screen.shows(r"\bweb\b", r"\bdb\b")
        assert not TRACES.search(text.replace(aggregator.address, ""))
    shop.send_record(trace_request=wire.TraceRequest(duration_ns=10**9))
    assert "only an operator" in shop.receive().refusal.reason
    kvmfleet("pki", "revoke", "reader", "shop", *aggregator.source("operator"))
    assert "revoked" in kvmfleet("hosts", *source, status=1).stderr


@pytest.mark.parametrize("role, scope, message", [
    ("operator", "project=shop", "only a reader"), ("reader", "shop", "NAME=VALUE"),
    ("reader", "project=", "NAME=VALUE"), ("reader", "", ""), ("reader", "project=a,b=c", "comma"),
    ("reader", "domain=a", "a guest's name"), ("reader", "project=" + "a" * 300, "limit")])
def test_a_faulty_scope_is_refused(kvmfleet, authority, role, scope, message):
    done = kvmfleet("pki", "issue", authority.folder, role, "x", "--scope", scope, "-o", "-",
                    status=2)
    assert message in done.stderr and not done.stdout


def test_a_scoped_certificate_has_no_role_that_older_programs_know(tenant):
    subject = subprocess.check_output(["openssl", "x509", "-noout", "-subject", "-in", tenant],
                                      text=True)
    assert re.findall(r"OU ?= ?([\w-]+)", subject) == ["scoped-reader"]
