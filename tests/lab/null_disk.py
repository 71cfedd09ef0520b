"""The kernel's null_blk module, a disk whose reads end when and how a test says."""
import lzma

import lab


def files(host_name):
    """For lab.boot(files=...)."""
    host = lab.HOSTS[host_name]
    kernel = lab.unpack(host.architecture, host.kernel_package)
    found = {}
    for name in ("configfs", "null_blk"):
        path = next(kernel.glob(f"lib/modules/**/{name}.ko*"))
        content = path.read_bytes()
        found[f"/mod/{name}.ko"] = lzma.decompress(content) if path.suffix == ".xz" else content
    return found


def script(parameters):
    """Makes /dev/nullb0."""
    return f"insmod /mod/configfs.ko\ninsmod /mod/null_blk.ko {parameters}\n"
