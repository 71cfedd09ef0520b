"""A fleet whose hosts enrol, for test_enrolment.py, test_revocation.py and test_reload.py."""
import datetime
import os
import ssl
import subprocess

import streams
from fleet import Aggregator, run


def openssl(*arguments):
    return subprocess.run(["openssl", *map(str, arguments)], capture_output=True, text=True,
                          check=True).stdout


def expiry(certificate):
    ends = openssl("x509", "-noout", "-enddate", "-in", certificate)
    return ssl.cert_time_to_seconds(ends.strip().partition("=")[2])


def sign(folder, name, subject, signer, *extensions, key="ec -pkeyopt ec_paramgen_curve:P-256"):
    """As an organisation's CA would. Returns NAME.crt, which has NAME.key beside it."""
    certificate = folder / f"{name}.crt"
    signer_key = signer and (signer.with_suffix(".key") if signer.suffix == ".crt" else signer)
    openssl("req", "-x509", "-config", os.devnull, "-newkey", *key.split(), "-nodes", "-days", 400,
            "-subj", subject, "-keyout", certificate.with_suffix(".key"), "-out", certificate,
            *(["-CA", signer, "-CAkey", signer_key] if signer else []),
            *(word for extension in extensions for word in ("-addext", extension)))
    return certificate


def join(path, *parts):
    path.write_text("".join(part.read_text() for part in parts))
    return path


class Fleet:
    def __init__(self, kvmfleet, processes, authority, folder):
        self.kvmfleet, self.processes, self.folder = kvmfleet, processes, folder
        self.authority = authority
        self.aggregator = Aggregator(processes, authority, folder / "archive")
        self._spools = 0

    def start(self, *options, issuer="issuer"):
        self.aggregator.start("--issuer", self.authority.identity("issuer", issuer), *options)
        return self

    def operate(self, *arguments, name=None, **options):
        return self.kvmfleet(*arguments, *self.aggregator.source("operator", name), **options)

    def token(self, *options):
        return self.operate("pki", "token", *options).stdout.strip()

    def try_enroll(self, file, *options, status=1, **more):
        return run("kvmfleet-agent", "enroll", "--config", os.devnull, "--server",
                   self.aggregator.address, "--identity", self.folder / file, *options,
                   status=status, **more)

    def enroll(self, name, token=None, file=None):
        file = file or f"{name}.pem"
        self.try_enroll(file, "--token", token or self.token(), "--name", name, status=0)
        return self.folder / file

    def issue(self, role, name, lifetime, file=None):
        """By hand, in place of what the file held."""
        path = self.folder / (file or f"{name}.pem")
        self.kvmfleet("pki", "issue", self.authority.folder, role, name, "--valid-for", lifetime,
                      "-o", path, "--force")
        return path

    def recording(self, key="HLT"):
        """Ten exits in each tenth of a second."""
        row = streams.Row(streams.Guest("web"), key, 10)
        return streams.write(self.folder / f"{key}.recording", [
            streams.Interval(streams.host("a"), tenth / 10, [row], seconds=0.1, sequence=tenth)
            for tenth in range(50)])

    def agent(self, identity, *options, spool=None, key="HLT", server=None):
        """Starts one that runs until the test ends."""
        self._spools += 1
        if not (recording := self.folder / f"{key}.recording").exists():
            self.recording(key)
        process = self.processes.start(
            "kvmfleet-agent", "--config", os.devnull, "--server", server or self.aggregator.address,
            "--identity", identity, "--spool", self.folder / (spool or f"spool-{self._spools}"),
            "--replay", recording, "--loop", *options)
        self.processes.callback(process.kill)
        return process

    def hosts(self, *options):
        answer = self.kvmfleet.json("hosts", *self.aggregator.source(), *options)
        return {row["host"]: row for row in answer["rows"]}

    def expiry(self, host):
        """Of its certificate, as the aggregator has it; or None."""
        moment = self.hosts().get(host, {}).get("certificate_expires")
        return moment and datetime.datetime.fromisoformat(moment).timestamp()

    def exits(self, host):
        """By key."""
        answer = self.kvmfleet.json("report", *self.aggregator.source(), "--by", "host,key")
        return {row["key"]: row["count"] for row in answer["rows"] if row["host"] == host}
