"""Times eligo and its peers in turns, and writes the tables and plots of docs/performance.md.

Each suite leaves its samples in --out. The tables and plots cover every suite found there, so the
suites can be run one at a time.
"""

import argparse
import os
import platform
from collections.abc import Callable
from pathlib import Path

import modules
import one_thread
import placement
import plots
import python_environments
import replay
import sac_speed
import scaling
import solve
import two_cores
from options import Options
from programs import ELIGO, ROOT, run
from results import Result

SUITES: dict[str, Callable[[Options], Result]] = {
    **python_environments.SUITES,
    **one_thread.SUITES,
    **solve.SUITES,
    **two_cores.SUITES,
    **placement.SUITES,
    **scaling.SUITES,
    **modules.SUITES,
    **sac_speed.SUITES,
    **replay.SUITES,
}


def positive(word: str) -> int:
    if int(word) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(word)


def existing(word: str) -> Path:
    if not Path(word).exists():
        raise argparse.ArgumentTypeError(f"there is no {word}")
    return Path(word).resolve()


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", choices=SUITES, metavar="SUITE", help=f"default: {' '.join(SUITES)}")
    add("--rounds", type=positive, default=5, metavar="N", help="of a speed suite (default: 5)")
    add("--seeds", type=positive, default=9, metavar="N", help="for each task (default: 9)")
    add("--first-seed", type=positive, default=21, metavar="N", help="default: 21")
    add("--limit", type=positive, default=300, metavar="SECONDS", help="for a peer to solve a task")
    add("--set", action="append", default=[], metavar="FIELD=VALUE", help="in eligo's solve runs")
    add("--skip", action="append", default=[], metavar="PEER", help="leaves it out, as in RLlib")
    add("--pufferlib", type=existing, metavar="DIR", help="PufferLib's source, built in place")
    add("--out", type=Path, default=ROOT / "build/results", metavar="DIR", help="for the results")
    add("--plots", type=Path, metavar="DIR", help="default: --out; the manual's are in docs/plots")
    return parser.parse_args()


def machine() -> dict[str, str]:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    cpu = {key.strip(): value.strip() for key, _, value in lines}
    name = cpu.get("model name", platform.machine())
    return {
        "Machine": f"{name}, {os.cpu_count()} threads, {platform.platform()}",
        "eligo": run(ELIGO, "--version").output.strip(),
    }


def publish(out: Path, plot_folder: Path) -> None:
    results = [Result.load(path) for name in SUITES if (path := out / f"{name}.json").exists()]
    (out / "results.md").write_text("\n".join(result.markdown() for result in results))
    plot_folder.mkdir(parents=True, exist_ok=True)
    for plot in {result.plot for result in results if result.plot and result.points}:
        drawing = plots.draw([result for result in results if result.plot == plot])
        (plot_folder / f"{plot}.svg").write_text(drawing)


def main() -> None:
    arguments = parse()
    options = Options(
        rounds=arguments.rounds,
        seeds=range(arguments.first_seed, arguments.first_seed + arguments.seeds),
        limit=arguments.limit,
        skip=arguments.skip,
        overrides=[f"--set={override}" for override in arguments.set],
        pufferlib=arguments.pufferlib,
    )
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.suites or SUITES:
        result = SUITES[name](options)
        result.notes |= machine()
        result.save(arguments.out / f"{name}.json")
        print(result.markdown(), flush=True)
        publish(arguments.out, arguments.plots or arguments.out)


if __name__ == "__main__":
    main()
