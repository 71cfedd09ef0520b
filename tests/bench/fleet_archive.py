"""Makes the archive of a large fleet from one real day of one reference host.

Sending a hundred hosts' seconds for months would take weeks. So the day's minutes, hours and day,
as the aggregator rolled them up, are copied to other hosts, guests and times.
"""
import bisect
import contextlib
import functools
import random
import sqlite3
import struct
import uuid
import zlib

from streams import SECOND, wire

MINUTES, HOURS, DAYS = 1, 2, 3
SECONDS_OF = {MINUTES: 60, HOURS: 3600, DAYS: 86400}
GUEST_LIFE_DAYS = 20
CYCLE_DAYS = 1024
HOSTS_A_CLUSTER = 25


def seal(message):
    body = message.SerializeToString()
    return struct.pack(">I", zlib.crc32(body)) + body


def host_name(host):
    return f"generated-{host}"


@functools.cache
def arrivals(host, slot):
    """The days on which the slot gets a new guest, in a cycle that repeats."""
    chance = random.Random(host * 32 + slot)
    days = [-chance.randrange(GUEST_LIFE_DAYS)]
    while days[-1] < CYCLE_DAYS:
        days.append(days[-1] + chance.randint(GUEST_LIFE_DAYS // 2, GUEST_LIFE_DAYS * 3 // 2))
    return days


def guest_number(host, slot, day):
    """Guests live for 10 to 30 days, so on average one of a host's twenty is replaced each day."""
    cycle, day = divmod(day, CYCLE_DAYS)
    return (host * 32 + slot) * 10_000 + cycle * 128 + bisect.bisect(arrivals(host, slot), day)


def guest_name(number):
    return f"instance-{number:08x}"


class Piece:
    def __init__(self, cast, summary, data, detail, reach):
        self.cast = wire.Cast.FromString(cast[4:])
        self.summary = wire.Layer.FromString(summary[4:])
        self.data, self.detail, self.reach = data, detail, reach


class Copier:
    def __init__(self, database):
        self.run = database.execute
        self.pieces = {tier: [Piece(*row) for row in self.run(
            "SELECT casts.data, summaries.data, payloads.data, detail, reach FROM blocks"
            " JOIN summaries USING(payload) JOIN payloads ON payloads.id = payload"
            " JOIN casts ON casts.id = cast_id WHERE tier = ? AND end_ns - start_ns = ?",
            (tier, seconds * SECOND))] for tier, seconds in SECONDS_OF.items()}
        # The aggregator works the hosts' shares and day sums out anew if it finds none.
        for name, in self.run("SELECT name FROM sqlite_schema WHERE type = 'trigger'"
                              " AND sql LIKE '%shares%'").fetchall():
            self.run(f"DROP TRIGGER {name}")
        self.run("DROP TABLE shares")
        for kind, name in self.run("SELECT type, name FROM sqlite_schema WHERE type != 'index' AND"
                                   " (sql LIKE '%day_sums%' OR type = 'view')"
                                   " ORDER BY type DESC").fetchall():
            self.run(f"DROP {kind} {name}")
        for table in "blocks", "hosts", "guests", "received":
            self.run(f"DELETE FROM {table} WHERE true")
        self.casts = {}
        self.guests = {}

    def cast_id(self, piece, host, day):
        key = host, day, len(piece.cast.guests)
        if key in self.casts:
            return self.casts[key]
        cast = piece.cast
        cast.host.name = cast.host.hostname = host_name(host)
        del cast.host.labels[:]
        cast.host.labels.add(name="cluster", value=f"cluster-{host // HOSTS_A_CLUSTER}")
        for slot, guest in enumerate(cast.guests):
            guest.start_ns = number = guest_number(host, slot, day)
            if number not in self.guests:
                self.guests[number] = [host + 1, number, guest_name(number),
                                       str(uuid.UUID(int=number)), day, day]
            known = self.guests[number]
            guest.name, guest.uuid, guest.pid, known[5] = known[2], known[3], 1000 + slot, day + 1
        sealed = seal(cast)
        self.casts[key] = self.run("INSERT INTO casts VALUES(NULL, ?, 0, ?)",
                                   (sealed[:4], sealed)).lastrowid
        return self.casts[key]

    def copy(self, tier, host, second):
        seconds, choices = SECONDS_OF[tier], self.pieces[tier]
        piece = choices[(host + second // seconds) % len(choices)]
        head = piece.summary.interval
        head.run, head.sequence, head.start_ns = 1, second, second * SECOND
        head.rollup.further = seconds - 1
        summary = seal(piece.summary)
        payload = self.run("INSERT INTO payloads VALUES(NULL, ?, ?)",
                           (piece.data, piece.detail)).lastrowid
        self.run("INSERT INTO summaries VALUES(?, ?, ?)",
                 (payload, self.cast_id(piece, host, second // 86400), summary))
        self.run("INSERT INTO blocks VALUES(?, 1, ?, ?, ?, ?, 1, ?, 0, ?, ?, ?)",
                 (payload, second, second + seconds - 1, second * SECOND,
                  (second + seconds) * SECOND, host + 1, tier,
                  len(summary) + len(piece.data) + len(piece.detail), piece.reach))


def make(real, folder, hosts, days, minute_days, end, hour_days=None):
    """Fills a new folder with `days` up to the midnight `end`, the last few with their minutes.
    All have their hours, or else the last `hour_days`."""
    folder.mkdir()
    with contextlib.closing(sqlite3.connect(real / "archive.db")) as database:
        database.execute("VACUUM INTO ?", (str(folder / "archive.db"),))
    start = end - days * 86400
    horizons = {0: end, MINUTES: end - minute_days * 86400,
                HOURS: end - hour_days * 86400 if hour_days else 0, DAYS: 0}
    with contextlib.closing(sqlite3.connect(folder / "archive.db")) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                               "PRAGMA cache_size = -262144")
        copier = Copier(database)
        for second in range(start, end, 60):
            for tier, seconds in SECONDS_OF.items():
                if second % seconds == 0 and second >= horizons[tier]:
                    for host in range(hosts):
                        copier.copy(tier, host, second)
        database.executemany(
            f"INSERT INTO guests VALUES(?, ?, ?, ?, ? * {86400 * SECOND}, ? * {86400 * SECOND})",
            sorted(copier.guests.values()))
        database.execute("UPDATE casts SET uses = counted FROM (SELECT cast_id, count(*) AS counted"
                         " FROM summaries GROUP BY cast_id) WHERE id = cast_id")
        for host in range(hosts):
            cast, = copier.run("SELECT casts.data FROM casts JOIN summaries ON cast_id = id"
                               " JOIN blocks USING(payload) WHERE tier = ? AND host = ?",
                               (DAYS, host + 1)).fetchone()
            facts = wire.Cast.FromString(cast[4:]).host.SerializeToString()
            copier.run("INSERT INTO hosts VALUES(?, ?, ?, ?, ?, 1, 0, 0)",
                       (host + 1, host_name(host), facts, start * SECOND, end * SECOND))
        database.executemany("UPDATE tiers SET horizon_ns = ? WHERE tier = ?",
                             [(second * SECOND, tier) for tier, second in horizons.items()])
        database.commit()
        database.executescript("PRAGMA incremental_vacuum")
