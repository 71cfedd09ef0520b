"""Questions about the recordings that a lab script left behind, answered by kvmfleet out here."""
import collections
import json

import fleet
import streams


def report(recording, *options):
    arguments = ["report", "-i", recording, "--format", "json", *options]
    return json.loads(fleet.run("kvmfleet", *arguments).stdout)


def column(answer, by, name="count"):
    """{(value of each grouping column): figure}; one grouping column gives plain keys."""
    names = by.split(",")
    return {tuple(row[name] for name in names) if len(names) > 1 else row[by]: row[name]
            for row in answer["rows"]}


def figures(recording, by, *options, name="count"):
    return column(report(recording, "--by", by, *options), by, name)


def counts(recording, by, *options):
    """The same for counts, from a recording that must have no gaps."""
    answer = report(recording, "--by", by, *options)
    assert answer["gaps"] == []
    return column(answer, by)


def only(table, keys):
    """The entries whose key, or last part of it, is one of `keys`."""
    return {key: value for key, value in table.items()
            if (key[-1] if isinstance(key, tuple) else key) in keys}


def intervals(recording):
    with open(recording, "rb") as stream:
        return list(streams.read(stream))


def ledgers(recording, guest):
    """{vCPU: [the shares of each interval that the vCPU was there for, by state]}"""
    shares = collections.defaultdict(list)
    for interval in intervals(recording):
        current = collections.defaultdict(collections.Counter)
        for row in interval.rows():
            if row["event"] == "state" and row["guest"].name == guest:
                current[row["vcpu"]][row["key"]] += row["time_ns"] / interval.message.duration_ns
        for vcpu, parts in current.items():
            shares[vcpu].append(parts)
    return shares
