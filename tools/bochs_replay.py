"""Replay recorded calls on an emulated Ice Lake, for `make test-avx512`: python tools/bochs_replay.py FOLDER

qemu has no AVX-512, and Bochs emulates only whole machines. So this boots Debian's Linux from a CD image whose one
program is tests/harness/replay.c, and reads its report from the serial port.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
REPLAY = REPOSITORY / "tests/harness/replay.c"
BOCHS = REPOSITORY / "build/bochs"
PACKAGES = "g++ make bochsbios vgabios isolinux syslinux-common xorriso cpio"
BOCHS_SUITE = "trixie"
BOCHS_OPTIONS = "--with-nogui --enable-x86-64 --enable-avx --enable-evex --enable-all-optimizations --disable-docbook"
# Where Bochs 3.0 faults on valid code: a file, a line in it, and what to add after that line.
CORRECTIONS = [
    # EVEX.V' is the fifth bit of a gather's index register, but is then also refused as a stray operand.
    ("cpu/decoder/fetchdecode32.cc", "i->setSibIndex(i->sibIndex() | (vvv & 0x10));", "vvv &= 0xf;"),
    # The 128-bit VMOVDDUP reads 8 bytes, but 16 in its EVEX encoding.
    (
        "cpu/load.cc",
        "::LOAD_Vector(bxInstruction_c *i)\n{",
        "if (i->getVL() == BX_VL128 && i->execute2() == &BX_CPU_C::VMOVDDUP_VpdWpdR) return LOAD_Wsd(i);",
    ),
]
BIOS = [Path("/usr/share/bochs/BIOS-bochs-latest"), Path("/usr/share/vgabios/vgabios.bin")]
BOOT_LOADER = [Path("/usr/lib/ISOLINUX/isolinux.bin"), Path("/usr/lib/syslinux/modules/bios/ldlinux.c32")]
C_LIBRARY = ["lib64/ld-linux-x86-64.so.2", "lib/x86_64-linux-gnu/libc.so.6", "lib/x86_64-linux-gnu/libm.so.6"]

# Linux turns AVX off unless the sizes that Bochs reports for saved registers add up, and the compacted ones do not.
# It panics when its one program ends, and `reboot=t` makes that a triple fault, at which Bochs stops.
BOOT = """default linux
label linux
  kernel linux
  append initrd=initrd console=ttyS0 quiet mitigations=off clearcpuid=xsaves,xsavec,pku,fsrm panic=-1 reboot=t
"""
MACHINE = f"""cpu: model=corei7_icelake_u, ips=200000000, reset_on_triple_fault=0
megs: 2048
romimage: file={BIOS[0]}
vgaromimage: file={BIOS[1]}
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial.txt
log: bochs.txt
panic: action=fatal
error: action=ignore
"""


def build_bochs(work: Path) -> None:
    """Bochs 3.0, from Debian's source package. The system's own package lists stay as they are."""
    targets = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirror = subprocess.check_output(targets, text=True).split()[0]
    keys = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
    (work / "sources.list").write_text(f"deb-src {keys} {mirror} {BOCHS_SUITE} main\n", encoding="utf-8")
    for folder in ("lists", "source"):
        (work / folder).mkdir()
    places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": "."}
    apt = ["apt-get", "-qq", *(f"-oDir::{name}={work / place}" for name, place in places.items())]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "source", "--download-only", "--tar-only", "bochs"], cwd=work, check=True)
    source = work / "source"
    subprocess.run(["tar", "xf", next(work.glob("*.orig.tar.*")), "--strip-components=1"], cwd=source, check=True)
    for file, line, addition in CORRECTIONS:
        before, after = (source / file).read_text(encoding="latin-1").split(line)
        (source / file).write_text(f"{before}{line}\n{addition}{after}", encoding="latin-1")
    for command in (["./configure", *BOCHS_OPTIONS.split()], ["make", f"-j{os.cpu_count()}", "bochs"]):
        subprocess.run(command, cwd=source, stdout=subprocess.DEVNULL, check=True)
    BOCHS.parent.mkdir(exist_ok=True)
    shutil.copy(source / "bochs", BOCHS)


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
    subprocess.run([BOCHS, "-q", "-f", "bochsrc"], cwd=work, stdin=subprocess.DEVNULL, capture_output=True)
    serial = work / "serial.txt"
    return (serial if serial.exists() else work / "bochs.txt").read_text(encoding="ascii", errors="replace")


def main(recordings: str) -> None:
    if not all(map(shutil.which, ("g++", "make", "xorrisofs", "cpio"))) or not all(
        map(Path.exists, BOOT_LOADER + BIOS)
    ):
        sys.exit(f"this needs Debian on x86-64, and: apt-get install {PACKAGES}")
    with tempfile.TemporaryDirectory() as work:
        if not BOCHS.exists():
            build_bochs(Path(work))
        build_image(Path(recordings), Path(work))
        output = boot(Path(work))
    verdict = re.search(r"\d+ passed, (\d+) failed", output)
    print(output[: verdict.end()] if verdict else output)
    sys.exit(not verdict or verdict[1] != "0")


if __name__ == "__main__":
    main(*sys.argv[1:])
