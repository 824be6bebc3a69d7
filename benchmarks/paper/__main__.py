"""Reproduce the paper's tables and figures, and measure each family against its peers."""

import argparse
import importlib
import warnings
from pathlib import Path

PARTS = ["table1", "table2", "figures", "costs", "level_sets", "scale"]


def main() -> None:
    """Run the chosen parts, each of which prints Markdown."""
    parser = argparse.ArgumentParser("python -m benchmarks.paper", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="the folder that holds table1/, real/ and suite.toml")
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--sets", nargs="+", help="only these data sets, figures or (for scale) families")
    add("--splits", type=int, help="by default 20 for Table 1, 50 for Table 2, 5 for figures")
    add("--columns", nargs="+", choices=["default", "paper"], default=["default", "paper"])
    add("--rows", type=int, help="simulated rows (2,000,000), or a cap on a real set's rows")
    add("--threads", type=int, default=1)
    add("--workers", type=int, default=2, help="the size of the Dask cluster")
    add("--images", type=Path, default=Path("docs/images"), help="where figures go")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "level .* has too few")
    for part in args.parts:
        importlib.import_module(f"benchmarks.paper.{part}").run(args)


if __name__ == "__main__":
    main()
