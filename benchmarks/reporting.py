"""Results as Markdown tables."""

import pandas as pd


def show(title: str, table: pd.DataFrame) -> None:
    rows = [["", *table.columns], ["---"] * (1 + table.shape[1]), *table.itertuples()]
    print(f"\n{title}\n")
    for row in rows:
        cells = [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row]
        print(f"| {' | '.join(cells)} |", flush=True)
