"""Two aggregators on two shards of ClickHouse: failures, traces, enrolment and access."""
import concurrent.futures
import contextlib
import json
import os
import re
import select
import sqlite3
import time
import urllib.request
from pathlib import Path

import pytest

import fleet
import streams
from clickhouse import (PASSWORD, USER, WEB, Member, counts, needs_full_server, relay,
                        reserve_port, seconds)
from enrolment import Fleet
from scrapes import DEPLOY, Endpoint, Prometheus
from streams import SECOND, Interval, Row, wire

pytestmark = pytest.mark.cluster
RESOLUTIONS = ("1s", "1m", "1h", "1d")


@pytest.fixture
def database(request):
    return request.node.originalname[:60]


@pytest.fixture
def join(cluster, database, processes, authority):
    def start(*options, into=database, **more):
        return Member(processes, authority, cluster.options(into)).start(
            "--issuer", authority.identity("issuer"), *options, **more)
    return start


def copy_rows(cluster, database, source, condition="1", **changes):
    """Inserts rows of `source` into `intervals`, with other values in some columns."""
    sql = cluster.nodes[0].sql
    columns = ", ".join(changes.get(name, name) for name, *_ in sql("DESCRIBE intervals", database))
    sql(f"INSERT INTO intervals SELECT {columns} FROM {source} WHERE {condition}", database)


def dropped(host, first, last):
    count = last - first + 1
    return [Interval(streams.host(host), first, seconds=count, probes=0,
                     gaps={"SPOOL_DROPPED": count}, fields={"further": count - 1})]


def exits_and_gaps(kvmfleet, member, host, resolution, since=0):
    """Of the first minute."""
    answer = kvmfleet.json("report", *member.source(), "--host", host, "--resolution", resolution,
                           "--since", f"2023-11-14T22:13:{20 + since}Z",
                           "--until", "2023-11-14T22:14:00Z")
    gaps = {}
    for gap in answer["gaps"]:
        if gap["kind"] in ("spool-dropped", "damaged"):
            gaps[gap["kind"]] = gaps.get(gap["kind"], 0) + gap["count"]
    return sum(row["count"] for row in answer["rows"]), gaps


def wait_for_days(cluster, database, host, first, last, firm=1):
    fleet.wait_for(lambda: cluster.nodes[0].sql(
        f"SELECT id FROM intervals WHERE tier = 'day' AND host = '{host}' AND firm = {firm}"
        f" AND first_sequence <= {first} AND last_sequence >= {last}", database), "the rollups")


def test_every_exit_counts_once_though_an_aggregator_and_a_shard_die(
        cluster, database, join, kvmfleet, processes, authority, tmp_path):
    members = [join(), join()]
    recording = streams.write(tmp_path / "load", [
        Interval(streams.host("a"), tick / 20, [Row(WEB, "HLT", tick)], seconds=0.05, sequence=tick)
        for tick in range(160)])
    names = [f"hv{number}" for number in range(8)]
    servers = ", ".join(member.address for member in members)
    agents = [processes.start(
        "kvmfleet-agent", "--config", os.devnull, "--identity", identity, "--replay", recording,
        "--server", servers, "--spool", tmp_path / identity.name)
        for identity in [authority.identity("agent", name) for name in names]]
    fleet.wait_for(lambda: len(counts(kvmfleet, members[0])) == len(names), "every host")
    busier, survivor = sorted(members, key=lambda member: -member.log().count(": connected"))
    busier.kill()
    assert all(node.sql("SELECT count() > 0 FROM intervals_local", database) == [[1]]
               for node in cluster.nodes)

    [[stranded]] = cluster.nodes[1].sql("SELECT any(host) FROM intervals_local", database)
    cluster.nodes[1].kill()
    try:
        peer = survivor.connect("agent", "latecomer")
        peer.send(seconds("latecomer", range(3)))
        survivor.wait_for_log("cannot write to the archive: ClickHouse.*agents keep their data")
        for narrowed in ([], ["--host", stranded]):
            failed = kvmfleet("report", *survivor.source(), *narrowed, status=1)
            assert not failed.stdout and "ClickHouse" in failed.stderr
        with pytest.raises(AssertionError, match="connection tries failed"):
            cluster.nodes[0].sql("SELECT sum(count) FROM guest_figures", database)
        assert not peer.socket.pending() and not select.select([peer.socket], [], [], 1)[0]
    finally:
        cluster.nodes[1].start()
        cluster.wait()

    peer.acknowledgements(3)
    assert [agent.wait() for agent in agents] == [0] * len(names)
    expected = {"latecomer": 6, **{name: sum(range(160)) for name in names}}
    for member in (survivor, busier.start()):
        for resolution in RESOLUTIONS:
            assert counts(kvmfleet, member, resolution) == expected


def test_seconds_that_are_rolled_up_in_part_count_once(cluster, database, join, kvmfleet):
    """The last ones are ahead of the clock, and so stay fresh."""
    member = join()
    minute = int(time.time()) // 60 * 60
    sent = [Interval(streams.host("a"), number * 30, [Row(WEB, "HLT", number + 1)], seconds=30,
                     sequence=number, epoch=minute - 300) for number in range(28)]
    member.send("a", sent[4:])
    sql = cluster.nodes[0].sql
    fleet.wait_for(lambda: sql("SELECT * FROM coverage WHERE tier = 'day'", database))
    member.send("a", sent[:20])
    for resolution in RESOLUTIONS:
        assert counts(kvmfleet, member, resolution) == {"a": sum(range(29))}


def test_a_host_is_listed_again_only_when_it_has_more_to_roll(cluster, processes, authority):
    rounds = []  # for each, how many listings it asked for

    def intercept(path):
        if "cityHash64(host) % 256 IN" in path:
            rounds.append(0)
        elif "query=SELECT host, tier, run" in path:
            rounds[-1] += 1

    server = relay(processes, cluster.nodes[0], intercept)
    member = Member(processes, authority, ["--store", f"{server}/settled"]).start()
    for numbers in range(10, 20), range(5):  # the second lot is older, and the host is settled
        member.send("a", seconds("a", numbers))
        fleet.wait_for(lambda: cluster.is_rolled("settled"))
        rolled = len(rounds)
        fleet.wait_for(lambda: 0 in rounds[rolled:-1], "a round that lists nothing")
    assert cluster.nodes[0].sql("SELECT sum(count) FROM guest_figures GROUP BY tier",
                                "settled") == [[sum(range(11, 21)) + sum(range(6))]] * 4


def test_rollups_of_two_aggregators_that_overlap_are_put_right(cluster, database, join, kvmfleet):
    """As if each had seen other seconds of one minute."""
    rival, member = join(into="rival"), join()
    rival.send("a", seconds("a", range(45, 60)))
    member.send("a", seconds("a", range(50, 70)))
    fleet.wait_for(lambda: cluster.is_rolled("rival") and cluster.is_rolled(database))
    member.stop()
    sql = cluster.nodes[0].sql
    sql("INSERT INTO intervals SELECT * FROM rival.intervals", database)
    assert not cluster.is_rolled(database)
    member = join()
    for resolution in RESOLUTIONS:
        assert counts(kvmfleet, member, resolution) == {"a": sum(range(46, 71))}
    fleet.wait_for(lambda: cluster.is_rolled(database), "one rollup to be withdrawn")
    assert sql("SELECT sum(count) FROM guest_figures GROUP BY tier", database) == [
        [sum(range(46, 71))]] * 4


def test_a_gap_keeps_only_the_intervals_that_never_arrived(cluster, database, join, kvmfleet):
    """The agent gave up 5 to 19, not knowing that some were stored. Those of `late` land last."""
    member = join()
    member.send("rolled", seconds("rolled", range(10)))
    wait_for_days(cluster, database, "rolled", 0, 9)
    member.send("rolled", dropped("rolled", 5, 19) + seconds("rolled", range(20, 25)))
    with member.connect("agent", "fresh") as peer:
        peer.send(seconds("fresh", range(10)) + dropped("fresh", 5, 19)
                  + seconds("fresh", range(20, 25)))
        peer.acknowledgements(30)
    member.send("late", dropped("late", 5, 19) + seconds("late", range(20, 25)))
    wait_for_days(cluster, database, "late", 5, 19, firm=0)
    member.send("late", seconds("late", range(10)))

    def check():
        for host in ("rolled", "fresh", "late"):
            for resolution in ("1s", "1m", "1d"):
                assert exits_and_gaps(kvmfleet, member, host, resolution) == (
                    170, {"spool-dropped": 10}), (host, resolution)

    check()
    for host in ("rolled", "fresh", "late"):
        for first, last, firm in ((0, 9, 1), (10, 19, 0), (20, 24, 1)):
            wait_for_days(cluster, database, host, first, last, firm)
    for node in cluster.nodes:
        node.sql("OPTIMIZE TABLE intervals_local FINAL", database)
    check()
    assert exits_and_gaps(kvmfleet, member, "fresh", "1s", since=10) == (115, {"spool-dropped": 10})
    assert cluster.nodes[0].sql("SELECT sum(count) FROM guest_figures GROUP BY tier, host",
                                database) == [[170]] * 12


def test_gaps_that_two_aggregators_stored_at_once_are_rolled_up_once(cluster, database, join,
                                                                     kvmfleet):
    rival, member = join(into="rival_gap"), join()
    rival.send("a", dropped("a", 5, 29))
    member.send("a", seconds("a", range(10)) + dropped("a", 10, 19))
    wait_for_days(cluster, database, "a", 10, 19, firm=0)
    copy_rows(cluster, database, "rival_gap.intervals", "tier = 'second'")
    wait_for_days(cluster, database, "a", 10, 29, firm=0)
    for resolution in RESOLUTIONS:
        assert exits_and_gaps(kvmfleet, member, "a", resolution) == (55, {"spool-dropped": 20})


def test_the_first_copy_of_an_interval_stays(cluster, database, join, kvmfleet):
    member = join()
    member.send("a", seconds("a", range(10)))
    member.send("a", [Interval(streams.host("a"), n, [Row(WEB, "HLT", 1000)]) for n in range(10)])
    fleet.wait_for(lambda: cluster.is_rolled(database))
    for _ in ("as written", "merged"):
        for resolution in RESOLUTIONS:
            assert counts(kvmfleet, member, resolution) == {"a": 55}
        assert cluster.nodes[0].sql("SELECT sum(count) FROM guest_figures GROUP BY tier",
                                    database) == [[55]] * 4
        for node in cluster.nodes:
            node.sql("OPTIMIZE TABLE intervals_local FINAL", database)


def test_an_interval_that_does_not_parse_is_a_gap(cluster, database, join, kvmfleet):
    source, member = join(into="sound"), join()
    for name in "ab":
        source.send(name, seconds(name, range(10)))
    cluster.nodes[0].sql("INSERT INTO hosts SELECT * FROM sound.hosts", database)
    garbage = b"no stream at all"
    frame = b"\x28\xb5\x2f\xfd\x20" + bytes([len(garbage), len(garbage) << 3 | 1, 0, 0]) + garbage
    spoilt = "host = 'a' AND first_sequence = 3"
    copy_rows(cluster, database, "sound.intervals", "tier = 'second'",
              packed=f"if({spoilt}, unhex('{frame.hex()}'), packed)",
              outline=f"if({spoilt}, '{garbage.decode()}', outline)")
    fleet.wait_for(lambda: cluster.is_rolled(database))
    wait_for_days(cluster, database, "a", 3, 3)
    for resolution in RESOLUTIONS:
        assert exits_and_gaps(kvmfleet, member, "a", resolution) == (51, {"damaged": 1})
        assert counts(kvmfleet, member, resolution) == {"a": 51, "b": 55}


def test_each_slot_has_its_own_mark(cluster, database, join, kvmfleet):
    """Only the slot of `a` is held back, so the fresh seconds of `b` are not even listed."""
    member = join()
    now = int(time.time())
    for name in "ab":
        member.send(name, seconds(name, range(3), epoch=now + 500))
    time.sleep(2)  # a mark in the future would be repaired
    cluster.nodes[0].sql(
        "INSERT INTO marks SELECT 'rolled', toUInt32(number), toUInt64(if(number = cityHash64('a')"
        f" % 256, {now - 60}, {int(time.time())})) FROM system.numbers LIMIT 256", database)
    assert counts(kvmfleet, member, "1d") == {"a": 6, "b": None}


def test_an_archive_that_moves_in_hides_nothing_of_other_hosts(cluster, database, join, kvmfleet,
                                                               processes, authority, tmp_path):
    """The archive has dropped the first days, and its cap has cost `capped` its seconds."""
    day = 10 * 86400
    member = join()
    member.send("a", seconds("a", range(10)))
    embedded = fleet.Aggregator(processes, authority, tmp_path / "archive").start()
    for name in ("capped", "whole"):
        embedded.send(name, seconds(name, range(10), epoch=streams.EPOCH + day))
    with contextlib.closing(sqlite3.connect(embedded.data / "archive.db")) as archive:
        fleet.wait_for(
            lambda: not archive.execute("SELECT 1 FROM blocks WHERE tier < 0").fetchall())
        embedded.stop()
        with archive:
            archive.execute("UPDATE tiers SET horizon_ns = ?",
                            [(streams.EPOCH + day) // 86400 * 86400 * SECOND])
            archive.execute("UPDATE shares SET second_horizon_ns = ? WHERE host = (SELECT id FROM"
                            " hosts WHERE name = 'capped')", [(streams.EPOCH + day + 40) * SECOND])
    fleet.run("kvmfleet-aggregator", *cluster.options(database), "--move-in", embedded.data)
    for name, date, resolution in (("a", 14, 1), ("whole", 24, 1), ("capped", 24, 60)):
        answer = kvmfleet.json("report", *member.source(), "--host", name, "--since",
                               f"2023-11-{date}T22:13:20Z", "--until", f"2023-11-{date}T22:13:30Z")
        assert (answer["resolution"], answer["rows"][0]["count"]) == (resolution, 55)
    assert counts(kvmfleet, member, "1d") == {"a": 55, "capped": 55, "whole": 55}


def test_a_backlog_is_left_out_where_an_import_covers_it(join, kvmfleet, tmp_path):
    member = join()
    recording = streams.write(tmp_path / "recording", seconds("a", range(5, 10), run=9))
    kvmfleet("import", recording, *member.source("operator"))
    member.send("a", seconds("a", range(15)))
    assert counts(kvmfleet, member) == {"a": sum(range(16))}
    assert "whose time an import covers already" in member.log()


def test_any_aggregator_lists_and_traces_every_host(join, kvmfleet, processes):
    near, far = join("--metrics-listen", "127.0.0.1:0"), join()
    epoch = int(time.time()) - 2
    peers = {"here": near.connect("agent", "here"), "there": far.connect("agent", "there")}
    for name, peer in peers.items():
        peer.deliver(seconds(name, [0], epoch=epoch))
    for member in (near, far):
        fleet.wait_for(lambda: member.connected_hosts() == ["here", "there"])
    top = kvmfleet.json("top", "--once", *near.source(), "--by", "host", "--since", "1h")
    assert sorted(row["host"] for row in top["rows"]) == ["here", "there"]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            "http://%s/metrics" % near.wait_for_log(r"metrics on (\S+)")[1]) as reply:
        assert set(re.findall(r'host="(\w+)"', reply.read().decode())) == {"here"}

    def report(peer, request, state, **fields):
        peer.send_record(trace_report=wire.TraceReport(id=request.id, state=state, **fields))

    operator = near.connect("operator", "alice")
    order = wire.TraceRequest(hosts=["there"], duration_ns=60 * SECOND, probes=streams.HOSTWORK)
    operator.send_record(trace_request=order)
    request = peers["there"].receive().trace_request
    assert (request.asker, request.probes) == ("alice", streams.HOSTWORK)
    for number in range(30):
        report(peers["there"], request, "RUNNING", note=str(number))
    assert [operator.receive().trace_report.note for _ in range(30)] == list(map(str, range(30)))
    operator.send_record(trace_stop=wire.TraceStop())
    assert peers["there"].receive().trace_stop.id == request.id
    report(peers["there"], request, "ENDED")
    last = operator.receive().trace_report
    assert (last.host, last.state) == ("there", wire.TraceReport.ENDED)

    command = processes.start("kvmfleet", "trace", *near.source("operator"), "--host", "there",
                              "--probes", "hostwork", "--format", "csv")
    report(peers["there"], peers["there"].receive().trace_request, "ENDED",
           start_ns=(epoch + 1) * SECOND, end_ns=(epoch + 2) * SECOND)
    peers["there"].deliver([Interval(
        streams.host("there"), 1, [Row(None, "eth0", 5, 100, event="irq")], epoch=epoch,
        probes=streams.DEFAULT_PROBES | streams.HOSTWORK)])
    assert command.wait() == 0 and "\nirq,eth0,5," in command.log()

    operator.send_record(trace_request=wire.TraceRequest(
        hosts=["there"], duration_ns=SECOND, single_events=wire.EventChoice(events=1, code=True)))
    assert "addresses are never stored" in operator.receive().trace_report.note

    operator.send_record(trace_request=order)
    assert peers["there"].receive().HasField("trace_request")
    far.kill()
    assert operator.receive().trace_report.state == wire.TraceReport.FAILED
    assert near.connected_hosts() == ["here"]


def test_one_aggregator_exports_each_host_that_is_connected_nowhere(join, processes, tmp_path):
    def listed(endpoint):
        return sorted(labels["host"] for labels, _ in endpoint.scrape().find("host_info"))

    def wait_for_all_once(*endpoints):
        fleet.wait_for(lambda: sorted(sum(map(listed, endpoints), [])) == everyone, "each once")

    def holds(expression, value):
        fleet.wait_for(lambda: list(prometheus.query(expression).values()) == [value], expression)

    without_metrics = join()
    members = [join("--metrics-listen", "127.0.0.1:0") for _ in "12"]
    first, second = endpoints = [Endpoint(member) for member in members]
    prometheus = Prometheus(processes, tmp_path / "prometheus", *endpoints)
    strays = [f"stray{number}" for number in range(6)]
    everyone = sorted(strays + ["lossy", "moved"])
    with concurrent.futures.ThreadPoolExecutor(len(strays)) as pool:
        list(pool.map(lambda name: without_metrics.send(name, seconds(name, [0])), strays))
    members[0].send("lossy", dropped("lossy", 0, 4))
    for number, member in enumerate(members):
        member.send("moved", seconds("moved", [number]))

    wait_for_all_once(first, second)
    fleet.wait_for(lambda: "moved" not in listed(first) and "moved" in listed(second))
    first.wait_for("host_lost_intervals_total", 5, host="lossy", reason="spool-dropped")
    holds("count(kvmfleet_host_info)", 8)
    holds("count(kvmfleet_host_connected * on (host) group_left (kernel) kvmfleet_host_info)", 8)
    holds('count(ALERTS{alertname="KvmfleetHostSilent"})', 8)
    [silent] = [target["expr"].replace("$host", ".+")
                for panel in json.loads((DEPLOY / "dashboard.json").read_text())["panels"]
                for target in panel.get("targets", ())
                if target.get("legendFormat", "").startswith("silent")]
    holds(silent, 8)

    members[0].stop()
    wait_for_all_once(second)


def test_tokens_and_revocations_hold_at_every_aggregator(join, kvmfleet, processes, authority,
                                                         tmp_path):
    fleets = [Fleet(kvmfleet, processes, authority, tmp_path) for _ in "12"]
    for each in fleets:
        each.aggregator = join()
    token = fleets[0].token("--uses", "3")
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda number: fleets[number % 2].try_enroll(
            f"{number}.pem", "--token", token, "--name", f"hv{number}", status=None), range(8)))
    assert sum(result.returncode == 0 for result in results) <= 3
    enrolled = [number for number in range(8) if results[number].returncode == 0
                or fleets[1].try_enroll(f"{number}.pem", "--token", token, "--name", f"hv{number}",
                                        status=None).returncode == 0]
    assert len(enrolled) == 3

    name = f"hv{enrolled[0]}"
    agent = fleets[1].agent(tmp_path / f"{enrolled[0]}.pem")
    fleet.wait_for(lambda: fleets[0].aggregator.connected_hosts() == [name])
    fleets[0].operate("pki", "revoke", "agent", name)
    agent.wait_for_log(f"agent {name} is revoked")
    fleets[1].aggregator = join()
    fleets[1].agent(tmp_path / f"{enrolled[0]}.pem").wait_for_log(f"agent {name} is revoked")


def test_a_clone_and_a_stranger_get_in_nowhere_and_write_nothing(
        cluster, database, join, kvmfleet, processes, authority, tmp_path):
    hub = Fleet(kvmfleet, processes, authority, tmp_path)
    members = [join(), join()]
    hub.aggregator = members[0]
    servers = ",".join(["127.0.0.1:%d" % reserve_port(processes)] + [m.address for m in members])
    token = hub.token()
    hub.try_enroll("a.pem", "--server", servers, "--token", token, "--name", "a", status=0)
    hub.agent(tmp_path / "a.pem", key="FIRST", server=servers)
    fleet.wait_for(lambda: hub.exits("a"))
    clone = hub.agent(tmp_path / "a.pem", key="CLONE", server=servers)
    clone.wait_for_log("two machines")
    for member in members:
        fleet.wait_for(lambda: "a second machine" in kvmfleet("hosts", *member.source()).stderr)

    def claims():
        return cluster.nodes[0].sql("SELECT member, max(version) FROM claims GROUP BY member"
                                    " ORDER BY member", database)

    def is_quiet():
        before = claims()
        hub.try_enroll("b.pem", "--token", revoked, "--name", "b")
        time.sleep(2.5)  # in which the clone comes back
        return claims() == before

    revoked = hub.token()
    hub.operate("pki", "revoke", "token", revoked)
    for member in members:
        member.wait_for_log("refused: two machines")
    fleet.wait_for(is_quiet)
    assert hub.exits("a").keys() == {"FIRST"}


@needs_full_server
def test_https_and_a_password_that_is_never_shown(cluster, database, kvmfleet, processes, authority,
                                                  tmp_path):
    secure = ["--store", cluster.url(database, "clickhouses"), "--store-password-file",
              tmp_path / "password"]
    (tmp_path / "password").write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    member = Member(processes, authority, [*secure, "--store-ca", cluster.certificate]).start()
    member.send("a", seconds("a", range(3)))
    assert counts(kvmfleet, member) == {"a": 6}
    shown = [member.log(), Path(f"/proc/{member.pid}/cmdline").read_text()]

    def refuse(words, *options, status=1):
        shown.append(fleet.run("kvmfleet-aggregator", "--config", os.devnull, "--listen",
                               "127.0.0.1:0", "--identity", authority.identity("aggregator"),
                               *options, status=status).stderr)
        assert re.search(words, shown[-1]), shown[-1]

    node = f"127.0.0.1:{cluster.nodes[0].ports['http']}"
    refuse("certificate", *secure)
    refuse("[Pp]assword", "--store", cluster.url(database))
    refuse("--store-password-file", "--store", f"clickhouse://{USER}:{PASSWORD}@{node}", status=2)
    refuse("only parameter", "--store", f"clickhouse://{node}/?password={PASSWORD}", status=2)
    refuse("only letters", "--store", f"clickhouse://{node}/a`;b", status=2)
    refuse("need .cluster=NAME", "--store", f"clickhouse://{node},{node}", status=2)
    refuse("no cluster 'flee'", "--store", f"clickhouse://{node}?cluster=flee")
    refuse("has 2 nodes and --store names 1", "--store", f"clickhouse://{node}?cluster=fleet")
    refuse("--max-disk caps only", *secure, "--max-disk", "1G", status=2)
    assert "s3cret" not in "".join(shown + [node.log() for node in cluster.nodes])


def test_one_node_needs_no_cluster_and_hides_what_is_past_its_time(cluster, kvmfleet, processes,
                                                                   authority):
    node = cluster.nodes[0]
    options = ["--store", f"clickhouse://127.0.0.1:{node.ports['http']}"]
    member = Member(processes, authority, options).start()
    member.send("a", seconds("a", [*range(10), 7200]))
    fleet.wait_for(lambda: cluster.is_rolled("kvmfleet"))
    member.stop()
    member.start(retention=[])
    fleet.wait_for(lambda: node.sql("SELECT * FROM kvmfleet.marks WHERE name = 'horizon'"))
    answer = kvmfleet.json("report", *member.source(), "--since", "2023-11-14T22:13:20Z",
                           "--until", "2023-11-14T22:13:25Z")
    assert (answer["resolution"], answer["rows"][0]["count"]) == (60, 55)

    member.stop()
    node.sql("INSERT INTO kvmfleet.marks VALUES ('format', 0, 99)")
    assert "format version 99" in fleet.run(
        "kvmfleet-aggregator", "--config", os.devnull, "--listen", "127.0.0.1:0", *options,
        "--identity", authority.identity("aggregator"), status=1).stderr


@pytest.mark.slow
def test_old_shelves_are_dropped_from_every_shard_once_they_are_rolled_up(cluster, database, join,
                                                                          kvmfleet):
    source = join(into="source")
    for name in "abcd":
        source.send(name, seconds(name, [*range(10), 3 * 86400]))
    source.stop()
    members = [join("--keep-minutes", "1d", retention=[]) for _ in "12"]
    sql = cluster.nodes[0].sql
    sql("INSERT INTO hosts SELECT * FROM source.hosts", database)
    copy_rows(cluster, database, "source.intervals", "tier = 'second'", written="written - 7200",
              shelf="shelf - if(first_sequence < 10, 7200, 0)")
    fleet.wait_for(lambda: sql("SELECT DISTINCT tier FROM intervals WHERE first_sequence < 10"
                               " ORDER BY tier", database) == [["hour"], ["day"]], timeout=400)
    assert sql("SELECT uniqExact(number) FROM marks WHERE name = 'rolled'", database) == [[256]]
    members[0].send("a", seconds("a", range(10)))
    for resolution in RESOLUTIONS:
        assert counts(kvmfleet, members[1], resolution) == dict.fromkeys("abcd", 55 + 3 * 86400 + 1)


@pytest.mark.slow
def test_seconds_that_a_rollup_holds_do_not_count_towards_the_limit(cluster, database, join,
                                                                    kvmfleet):
    member = join()
    for name in "abcd":
        member.send(name, seconds(name, [0]))
    fleet.wait_for(lambda: cluster.is_rolled(database))
    member.stop()
    sql = cluster.nodes[0].sql
    sql("INSERT INTO intervals (tier, period, host, run, start_ns, end_ns, firm, written, shelf)"
        " SELECT tier, period + n, host, run, start_ns, end_ns, firm, written, shelf FROM"
        " (SELECT * FROM intervals WHERE tier = 'second') ARRAY JOIN range(530000) AS n", database)
    member = join()
    assert counts(kvmfleet, member, "1d") == dict.fromkeys("abcd", 1)
    member.send("a", seconds("a", [1]))
    fleet.wait_for(lambda: sql("SELECT id FROM intervals WHERE tier = 'day' AND last_sequence = 1",
                               database), "the rollups to go on", timeout=200)


@pytest.mark.slow
def test_a_second_that_gave_way_to_an_earlier_copy_is_still_rolled_up(cluster, database, join):
    """The copy was written before the mark, and on its shelf."""
    join(into="copied").send("a", seconds("a", range(10)))
    join()
    shelf = int(time.time()) // 600 * 600 - 600
    sql = cluster.nodes[0].sql
    sql(f"INSERT INTO marks SELECT 'rolled', toUInt32(number), toUInt64({shelf + 300})"
        " FROM system.numbers LIMIT 256", database)
    copy_rows(cluster, database, "copied.intervals", "tier = 'second'",
              written=f"toUInt32({shelf})", shelf=f"toUInt32({shelf})")
    fleet.wait_for(lambda: cluster.is_rolled(database), timeout=200)
