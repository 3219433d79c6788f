"""Run benchmarks, each in its own process, and save their figures with the device and versions."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from benchmarks import records
from benchmarks.measure import PLATFORM, in_fresh_process
from thermojax.errors import InputError
from thermojax.files.atomic import write_json


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all, which takes hours")
    parser.add_argument("--out", type=Path, default=records.FOLDER / "results", help="folder for the JSON")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--quick", action="store_true", help="small sizes, with no peer, network or real data")
    mode("--record", action="store_true", help="also keep the JSON in benchmarks/recorded, for the page")
    mode("--page", action="store_true", help="only make docs/performance.md and its plots from those records")
    mode("--list", action="store_true", help="only name the benchmarks")
    return parser


def _show(record: records.Record) -> None:
    rows = record["rows"]
    task, tool = (max((len(row[part]) for row in rows), default=0) for part in ("task", "tool"))
    for row in rows:
        figures = "  ".join(f"{name}={value:.3g}" for name, value in row["figures"].items())
        print(f"  {row['task']:<{task}}  {row['tool']:<{tool}}  {figures}")
    print(f"  {record['duration_s']:.1f} s, at most {record['peak_mb']:.0f} MB", flush=True)


def _keep(record: records.Record, name: str) -> bool:
    path = records.place(record, name)
    if not record["rows"] or (record["skipped"] and path.exists()):
        print(f"  not recorded, since the run is incomplete: {path} stays as it was", file=sys.stderr)
        return False
    write_json(path, record)
    return True


def run_all(names: list[str], quick: bool, out: Path, keep: bool) -> list[str]:
    """The names of those that failed."""
    if quick:
        os.environ.pop("THERMOJAX_TEST_DATA", None)
    machine, failed = in_fresh_process(records.__name__, "machine"), []
    os.environ[PLATFORM] = machine["platform"]
    for name in names:
        print(f"{name}, on {machine['device']}", flush=True)
        try:
            record = machine | in_fresh_process(records.__name__, "measured", name, quick)
        except subprocess.CalledProcessError as error:
            print(f"  failed with status {error.returncode}", file=sys.stderr)
            failed.append(name)
            continue
        _show(record)
        write_json(out / f"{name}.json", record)
        if keep and not _keep(record, name):
            failed.append(name)
    return failed


def main(arguments: list[str] | None = None) -> None:
    parser, known = _parser(), records.benchmarks()
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - set(known):
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}; --list names them")
    names = options.names or list(known)
    try:
        if options.list:
            print("\n".join(f"{name:<22}{known[name]}" for name in names))
        elif options.page:
            from benchmarks.page.rendering import write_page

            write_page()
        elif failed := run_all(names, options.quick, options.out, options.record):
            sys.exit(f"Failed: {', '.join(failed)}")
    except InputError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
