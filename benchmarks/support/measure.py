"""Runs a command under a profiler, proves that it sampled, and counts its instructions or compares its times."""
import contextlib
import dataclasses
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Callable, Iterator, Mapping, Optional, Sequence, Union

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD", ROOT / "build"))
HEAPSIP = BUILD / "bin/heapsip"
PROGRAMS = BUILD / "benchmarks"
SYSTEM_LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")

Command = Sequence[Union[str, int, Path]]


@dataclasses.dataclass(frozen=True)
class Profiler:
    """`variables` may name {folder}, a fresh one for each run, where `sampled` then looks for evidence."""

    name: str
    variables: Mapping[str, str]
    sampled: Callable[[Path], bool] = lambda folder: True
    unprofiled: Optional["Profiler"] = None
    loader: tuple[str, ...] = ()

    @property
    def baseline(self) -> "Profiler":
        return self.unprofiled or PLAIN


def output_of(command: Command) -> str:
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def top(source: Path, *options: str) -> dict:
    done = subprocess.run([HEAPSIP, "top", "--json", *options, source], check=True, capture_output=True)
    return json.loads(done.stdout)


def heapsip_sampled(folder: Path) -> bool:
    subprocess.run([HEAPSIP, "collect", "--once", "--out", folder / "out", "--ledgers", folder / "ledgers"],
                   check=True, capture_output=True)
    return top(folder / "out", "--type", "alloc_space")["total"] > 0


def heapsip(sample_bytes: str = "512K", **variables: str) -> Profiler:
    """With no collector beside it and the budget off, so that valgrind's slowness widens no gap."""
    return Profiler("heapsip", {
        "LD_PRELOAD": str(BUILD / "lib/libheapsip.so"), "HEAPSIP_SAMPLE_BYTES": sample_bytes, "HEAPSIP_SEED": "1",
        "HEAPSIP_COLLECTOR": "none", "HEAPSIP_OUT": "{folder}/out", "HEAPSIP_LEDGERS": "{folder}/ledgers", **variables,
    }, heapsip_sampled)


def has_stacks(folder: Path) -> bool:
    return any(b"@ 0x" in dump.read_bytes() for dump in folder.glob("*.heap"))


PLAIN = Profiler("none", {})
FORWARDING = Profiler("forwarding", {"LD_PRELOAD": str(PROGRAMS / "libforward.so")})
JEMALLOC_ALONE = Profiler("jemalloc alone", {"LD_PRELOAD": str(SYSTEM_LIBRARIES / "libjemalloc.so.2")})
JEMALLOC = Profiler("jemalloc", {
    **JEMALLOC_ALONE.variables, "MALLOC_CONF": "prof:true,lg_prof_sample:19,prof_final:true,prof_prefix:{folder}/dump",
}, has_stacks, JEMALLOC_ALONE)
TCMALLOC_ALONE = Profiler("tcmalloc alone", {
    "LD_PRELOAD": f"{SYSTEM_LIBRARIES / 'libtcmalloc.so.4'} {PROGRAMS / 'libtcmalloc_dump.so'}",
    "SAMPLE_DUMP": "{folder}/dump.heap",
})
TCMALLOC = Profiler("tcmalloc", {**TCMALLOC_ALONE.variables, "TCMALLOC_SAMPLE_PARAMETER": "524288"}, has_stacks,
                    TCMALLOC_ALONE)
# Through LD_PRELOAD it would start in valgrind's launcher, and unset that variable there.
HEAPTRACK = Profiler(
    "heaptrack", {"DUMP_HEAPTRACK_OUTPUT": "{folder}/trace"}, lambda folder: b"\n+ " in (folder / "trace").read_bytes(),
    loader=("/lib64/ld-linux-x86-64.so.2", "--preload", "/usr/lib/heaptrack/libheaptrack_preload.so"))


@contextlib.contextmanager
def profiled(profiler: Profiler) -> Iterator[tuple[list[str], Path]]:
    """Gives the words to put before a command, and the run's folder. Fails afterwards if nothing was sampled."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        variables = [f"{key}={value.format(folder=name)}" for key, value in profiler.variables.items()]
        yield ["env", *variables, *profiler.loader], Path(name)
        if not profiler.sampled(Path(name)):
            raise SystemExit(f"{profiler.name} took no sample")


def run(command: Command, profiler: Profiler) -> str:
    with profiled(profiler) as (prefix, _):
        return output_of([*prefix, *command])


def cachegrind(folder: Path, caches: bool = False) -> list[str]:
    """The caches are fixed, so that every machine counts the same misses."""
    sizes = ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=1048576,16,64"] if caches else ["--cache-sim=no"]
    return ["valgrind", "--tool=cachegrind", "--trace-children=yes", "--fair-sched=yes", "--max-threads=200",
            f"--log-file={folder}/valgrind.%p", f"--cachegrind-out-file={folder}/counts.%p", *sizes]


def read_counts(folder: Path) -> dict[str, int]:
    """Sums the events of all processes."""
    totals: dict[str, int] = {}
    for path in folder.glob("counts.*"):
        lines = {line.split(":")[0]: line.split()[1:] for line in path.read_text(errors="replace").splitlines()
                 if line.startswith(("events:", "summary:"))}
        for event, count in zip(lines["events"], lines["summary"]):
            totals[event] = totals.get(event, 0) + int(count)
    return totals


def events(command: Command, profiler: Profiler, caches: bool = False) -> dict[str, int]:
    with profiled(profiler) as (prefix, folder):
        output_of([*cachegrind(folder, caches), *prefix, *command])
        return read_counts(folder)


def instructions(command: Command, profiler: Profiler) -> int:
    return events(command, profiler)["Ir"]


def interleaved(measures: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Takes each measure once a round, in alternating order, so that figures of one round can be paired."""
    results: dict[str, list[float]] = {name: [] for name in measures}
    for number in range(rounds):
        for name in list(measures)[::-1 if number % 2 else 1]:
            results[name].append(measures[name]())
    return results


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, and the quartiles in brackets."""
    low, middle, high = statistics.quantiles(values, n=4)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def ratios(values: Sequence[float], baselines: Sequence[float]) -> list[float]:
    return [value / baseline for value, baseline in zip(values, baselines)]


def differences(values: Sequence[float], baselines: Sequence[float]) -> list[float]:
    return [value - baseline for value, baseline in zip(values, baselines)]


def print_tables(*tables: Callable[[], None]) -> None:
    """Prints them all, or those that the command line names: `calls` is calls_table."""
    by_name = {table.__name__.removesuffix("_table"): table for table in tables}
    if not set(sys.argv[1:]) <= set(by_name):
        raise SystemExit(f"the tables are: {' '.join(by_name)}")
    for name in sys.argv[1:] or by_name:
        by_name[name]()


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)
