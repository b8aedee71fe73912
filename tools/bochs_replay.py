"""Replay recorded calls on an emulated Ice Lake, for `make test-avx512`: python tools/bochs_replay.py FOLDER

qemu has no AVX-512, and Bochs emulates only whole machines. So this boots Debian's Linux from a CD image whose one
program is tests/harness/replay.c, and reads its report from the serial port.
"""

import os
import pty
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

REPLAY = Path(__file__).resolve().parents[1] / "tests/harness/replay.c"
PACKAGES = "gcc bochs bochs-term bochsbios vgabios isolinux syslinux-common xorriso cpio"
BOOT_LOADER = [Path("/usr/lib/ISOLINUX/isolinux.bin"), Path("/usr/lib/syslinux/modules/bios/ldlinux.c32")]
C_LIBRARY = ["lib64/ld-linux-x86-64.so.2", "lib/x86_64-linux-gnu/libc.so.6", "lib/x86_64-linux-gnu/libm.so.6"]

# Linux turns AVX off unless the sizes that Bochs reports for saved registers add up, and the compacted ones do not.
# It panics when its one program ends, and `reboot=t` makes that a triple fault, at which Bochs stops.
BOOT = """default linux
label linux
  kernel linux
  append initrd=initrd console=ttyS0 quiet mitigations=off clearcpuid=xsaves,xsavec,pku,fsrm panic=-1 reboot=t
"""
MACHINE = """cpu: model=corei7_icelake_u, ips=200000000, reset_on_triple_fault=0
megs: 2048
display_library: term
sound: driver=dummy
speaker: enabled=0
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial.txt
log: bochs.txt
panic: action=fatal
error: action=ignore
"""


def fetch_linux(work: Path) -> Path:
    depends = subprocess.check_output(["apt-cache", "depends", "linux-image-cloud-amd64"], text=True)
    subprocess.run(["apt-get", "-qq", "download", depends.split("Depends:")[1].split()[0]], cwd=work, check=True)
    subprocess.run(["dpkg-deb", "--extract", next(work.glob("*.deb")), work / "package"], check=True)
    return next(work.glob("package/boot/vmlinuz-*"))


def build_image(recordings: Path, work: Path) -> None:
    root, disc = shutil.copytree(recordings, work / "root"), work / "disc"
    subprocess.run(["gcc", "-O2", REPLAY, "-o", root / "init"], check=True)
    for name in C_LIBRARY:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path("/", name), root / name)
    disc.mkdir()
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    subprocess.run(
        ["cpio", "--quiet", "-oH", "newc", "-O", disc / "initrd"], input=names.encode(), cwd=root, check=True
    )
    shutil.copy(fetch_linux(work), disc / "linux")
    for part in BOOT_LOADER:
        shutil.copy(part, disc)
    (disc / "isolinux.cfg").write_text(BOOT, encoding="ascii")
    bootable = ["-b", "isolinux.bin", "-no-emul-boot", "-boot-load-size", "4", "-boot-info-table"]
    subprocess.run(["xorrisofs", "-quiet", *bootable, "-o", work / "boot.iso", disc], check=True)


def boot(work: Path) -> str:
    """All that the machine wrote to its serial port."""
    (work / "bochsrc").write_text(MACHINE, encoding="ascii")
    # Debian's build starts in its debugger.
    (work / "commands").write_text("continue\nquit\n", encoding="ascii")
    screen, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    command = ["bochs", "-q", "-f", "bochsrc", "-rc", "commands"]
    with subprocess.Popen(command, cwd=work, env=os.environ | {"TERM": "vt100"}, **streams):
        os.close(terminal)
        with suppress(OSError):
            while os.read(screen, 1 << 16):
                pass
    serial = work / "serial.txt"
    return (serial if serial.exists() else work / "bochs.txt").read_text(encoding="ascii", errors="replace")


def main(recordings: str) -> None:
    if not all(map(shutil.which, ("gcc", "bochs", "xorrisofs", "cpio"))) or not all(map(Path.exists, BOOT_LOADER)):
        sys.exit(f"this needs Debian on x86-64, and: apt-get install {PACKAGES}")
    with tempfile.TemporaryDirectory() as work:
        build_image(Path(recordings), Path(work))
        output = boot(Path(work))
    verdict = re.search(r"\d+ passed, (\d+) failed", output)
    print(output[: verdict.end()] if verdict else output)
    sys.exit(not verdict or verdict[1] != "0")


if __name__ == "__main__":
    main(*sys.argv[1:])
