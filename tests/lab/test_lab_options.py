"""Each option of lab.boot has its effect inside the emulated host."""
import pytest

import lab

pytestmark = pytest.mark.slow

SCRIPT = """
cat relative /etc/absolute >files
ls /sys/kernel/btf >btf

export LANG=C.UTF-8
tmux new-session -d -x 20 -y 5 'echo "▁█"; sleep 600'
until tmux capture-pane -p | grep . >screen; do sleep 0.1; done

: >linux
linux-guest work -name guest=real >linux &
until grep -q 'linux-guest: ready' linux; do kill -0 $!; sleep 0.5; done
kvm_stat -1 -t -f '^kvm_exit$' >kvm_stat
kill $!
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return lab.boot("amd-6.1", SCRIPT, tmp_path_factory.mktemp("options"), product=False,
                    files={"relative": "one\n", "/etc/absolute": b"two\n"},
                    tools=["tmux", "qemu", "kvm_stat"], module_btf=False, timeout_s=180)


def test_files_arrive(results):
    assert (results / "files").read_text() == "one\ntwo\n"


def test_only_kvm_modules_lose_their_btf(results):
    with_btf = set((results / "btf").read_text().split())
    assert with_btf & {"vmlinux", "9p", "kvm", "kvm_amd"} == {"vmlinux", "9p"}


def test_tmux_shows_utf8(results):
    assert (results / "screen").read_text() == "▁█\n"


def test_kvm_stat_sees_a_linux_guest(results):
    name, total, _ = (results / "kvm_stat").read_text().split()
    assert name == "kvm_exit"
    assert int(total) > 0


def test_kernel_arguments_apply_and_a_failure_shows_the_console(tmp_path):
    with pytest.raises(lab.LabError, match=r"(?s)status 1;.*\[confidentiality\]"):
        lab.boot("amd-6.12", "nproc >cpus; cat /sys/kernel/security/lockdown; false; true",
                 tmp_path, cpus=3, append="lockdown=confidentiality maxcpus=2", product=False)
    assert (tmp_path / "cpus").read_text() == "2\n"


def test_icount_makes_the_cost_of_an_exit_repeat(tmp_path):
    # The sleeps let the kernel finish what the boot, or the guest before, left it to do.
    script = "for name in warm-up first second; do sleep 5; guest c 10000 >$name; done"
    lab.boot("amd-6.1", script, tmp_path, icount=True, product=False)
    first, second = (int((tmp_path / name).read_text().split()[0]) for name in ("first", "second"))
    assert first == pytest.approx(second, rel=0.02)


def test_only_this_boots_sanitizer_report_fails_it(tmp_path):
    (tmp_path / "sanitizer.1").write_text("earlier report")
    with pytest.raises(lab.LabError, match="(?s)status 0;.*new report") as raised:
        lab.boot("amd-6.1", "echo new report >sanitizer.2", tmp_path, product=False)
    assert "earlier report" not in str(raised.value)
