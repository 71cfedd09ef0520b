"""kvmfleet top in tmux on a real kernel, while a real QEMU boots Linux."""
import re

import pytest

import lab

pytestmark = pytest.mark.slow

SCRIPT = lab.SHOWS + r"""
export LANG=C.UTF-8
linux-guest work -name guest=web-1,debug-threads=on >linux &

tmux new-session -d -x 132 -y 24 'kvmfleet top --local; echo "status $?"; read line
    kvmfleet-agent record -o - | kvmfleet top -i - --event ioport; echo "status $?"; read line'
shows guests 'web-1 .*▇'
tmux send-keys Enter
shows vcpus 'by vcpu, row'
tmux send-keys Enter
shows reasons 'vCPU 0 .*by key, row'
tmux send-keys e tracepoint Enter
shows tracepoints 'kvm_exit\('
tmux send-keys q
shows ended status
ps >processes

tmux send-keys Enter
shows piped '^LIVE.*standard input'
tmux send-keys g guest Enter
shows piped web-1
tmux send-keys q
shows piped-ended 'status 0'
kill $!
"""


@pytest.fixture(scope="module")
def screens(tmp_path_factory):
    folder = lab.boot("amd-6.12", SCRIPT, tmp_path_factory.mktemp("top"), tools=["tmux", "qemu"],
                      timeout_s=300)
    return lambda name: (folder / name).read_text()


def test_a_real_guest_is_shown_by_name_with_its_ledger_and_no_mark(screens):
    assert "Hosts 1 reporting, 0 silent   Guests 1   vCPUs 1" in screens("guests")
    assert re.search(r"^>  web-1 .* [#kvp.bw]{10,} ", screens("guests"), re.M)
    assert "DATA" not in screens("guests")


def test_it_drills_down_to_the_kernels_own_reasons(screens):
    assert re.search(r"^[> ]  (npf|io|interrupt) ", screens("reasons"), re.M)


def test_another_event_restarts_the_agent_with_its_probes(screens):
    assert re.search(r"^[> ]  kvm_entry +\d", screens("tracepoints"), re.M)
    assert "probes" not in screens("tracepoints")


def test_quitting_ends_the_agent(screens):
    assert "status 0" in screens("ended")
    assert "record -o - --probes" not in screens("processes")


def test_keys_work_while_the_agent_feeds_a_pipe(screens):
    assert "ioport by guest" in screens("piped")
