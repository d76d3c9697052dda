"""Prints what is in a spreadsheet or CSV file: python describe_table.py FILE"""

import csv
import io
import sys
from pathlib import Path

import chardet
import pandas as pd


def sheets_of(file: Path) -> dict[str, pd.DataFrame]:
    """Every row as it stands, since the first need not be the header."""
    if file.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return dict(pd.read_excel(file, sheet_name=None, header=None, dtype=object))
    data = file.read_bytes()
    encoding = chardet.detect(data, max_bytes=len(data) + 1)["encoding"] or "utf-8"
    text = data.decode(encoding, "replace")
    separator = max(",;\t|", key=lambda mark: sum(mark in line for line in text[:100_000].splitlines()) + (mark != ","))
    print(f"encoding={encoding!r} sep={separator!r}")
    rows = pd.DataFrame(list(csv.reader(io.StringIO(text, newline=""), delimiter=separator)), dtype=object)
    return {file.name: rows.mask(rows == "")}


def describe(name: str, rows: pd.DataFrame) -> None:
    print(f"\n## {name}: {len(rows)} rows, {rows.shape[1]} columns")
    if (rows := rows.dropna(how="all")).empty:
        return
    print(rows.to_string(max_rows=12, min_rows=12, max_colwidth=30, header=False, na_rep=""))
    filled = rows.head(20).notna().sum(axis=1)
    header = (filled >= filled.max() * 0.7).idxmax()
    body = rows[rows.index > header]
    print(f"\nTaking row {header} as the header: {len(body)} rows, {body.duplicated().sum()} of them duplicates.")
    for column, title in rows.loc[header].items():
        values = body[column].dropna()
        numbers = pd.to_numeric(values.astype(str), errors="coerce")
        facts = f"- {title}: {len(body) - len(values)} empty, {values.nunique()} distinct"
        if numbers.notna().sum() > len(values) / 2:
            odd = values[numbers.isna()]
            facts += f", numbers from {numbers.min():g} to {numbers.max():g}, median {numbers.median():g}"
            facts += f", {len(odd)} that are not numbers, such as {odd.unique()[:3].tolist()}" if len(odd) else ""
        else:
            facts += f", most often {values.astype(str).str[:30].value_counts().head(5).to_dict()}"
        print(facts)


if __name__ == "__main__":
    for sheet in sheets_of(Path(sys.argv[1])).items():
        describe(*sheet)
