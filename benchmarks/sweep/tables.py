"""The report: a line for each model, and a table of the sets."""

import statistics

CHECKS = {"batch": "Batch of 3", "resized": "Other size", "verifies": "Verifies"}


def line(row):
    if not row["runs"]:
        return f"{row['name']:<45} passed over: {row['error'][:120]}"
    if "error" in row and not row.get("drawn"):
        return f"{row['name']:<45} FAILS: {row['error']}"
    size = "free" if row["free"] else "fixed"
    facts = [f"{row['lines']:5} lines", f"{row['seconds']:5.1f} s", f"{size} size"]
    if row["parameters"] != row["original_parameters"]:
        facts.append(f"{row['parameters']:,} of {row['original_parameters']:,} parameters")
    facts += [f"opaque: {reason}" for reason in row["opaque"]]
    facts += [
        f"{name}: {row[name]}" for name in (*CHECKS, "error") if isinstance(row.get(name), str)
    ]
    return f"{row['name']:<45} {', '.join(facts)}"


def table(sets):
    """`sets` has the rows of each set, by its name."""
    heads = ["Set", "Run", "Passed over", "Drawn", "Whole", "Same count", "Free size"]
    heads += [*CHECKS.values(), "Median lines", "Median seconds"]
    lines = [heads, ["---", *["--:"] * (len(heads) - 1)]]
    lines += [[name, *_cells(rows)] for name, rows in sets.items()]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def _cells(rows):
    running = [row for row in rows if row["runs"]]
    drawn = [row for row in running if row.get("drawn")]
    whole = [row for row in drawn if row["whole"]]
    same = [row for row in whole if row["parameters"] == row["original_parameters"]]
    free = [row for row in whole if row["free"]]
    yield from (len(running), len(rows) - len(running), *map(len, (drawn, whole, same, free)))
    for check in CHECKS:
        verdicts = [row[check] for row in whole if row.get(check) is not None]
        yield f"{verdicts.count(True)} of {len(verdicts)}" if verdicts else ""
    for fact in ("lines", "seconds"):
        yield f"{statistics.median(row[fact] for row in drawn):.4g}" if drawn else ""
