"""Each command and its Python form, on specs from the smallest to the largest."""

import random

from timing import NNSPEC, process, race

NODES = (1000, 10_000)
DRAWINGS = {f"render -o x.{suffix}": suffix for suffix in ("svg", "html", "dot")}


def generated_spec(nodes):
    """A network of distinct nodes with forks and joins, from a seed that nothing was tuned to."""
    rng, lines = random.Random(nodes), []
    while len(lines) < nodes:
        n, width = len(lines), rng.randrange(8, 512)
        lines.append(f"n{n}: {{op: Conv2d, out_channels: {width}, kernel_size: 3, padding: 1}}")
        lines.append(f"n{n + 1}: {{op: {rng.choice(['BatchNorm2d', 'ReLU', 'SiLU'])}}}")
        if rng.random() < 0.5:
            lines.append(f"n{n + 2}: {{op: Conv2d, out_channels: {width}, kernel_size: 1}}")
            join = rng.choice(["Add", "Concat, dim: 1"])
            lines.append(f"n{n + 3}: {{op: {join}, from: [n{n}, n{n + 2}]}}")
    return "nnspec: 1\nname: large\ninputs: {x: [3, 32, 32]}\nnodes:\n  " + "\n  ".join(lines)


def first_load(spec, **params):
    """`nnspec.load`, with nothing kept from earlier loads."""
    import nnspec
    from nnspec.compiler.language.recent import forget

    forget()
    return nnspec.load(spec, **params)


def specs(folder):
    generated = {f"{nodes:,} nodes": folder / f"{nodes}.yaml" for nodes in NODES}
    for nodes, path in zip(NODES, generated.values(), strict=True):
        path.write_text(generated_spec(nodes))
    return {name: name for name in ("tiny:s", "yolo9:t", "llama:70b")} | generated


def table(title, rows, names):
    """`rows` gives each row's jobs. The last column compares the two generated specs."""
    print(f"\n| {title} | {' | '.join(names)} | Growth |\n|---|{'--:|' * (len(names) + 1)}")
    for label, jobs in rows.items():
        *_, small, large = costs = list(race(jobs, 3, tidy=True).values())
        cells = [f"{cost.seconds:.3g}" for cost in costs]
        growth = f"{large.seconds / small.seconds:.1f}×"
        if large.megabytes:
            growth += f"; {small.megabytes:.0f} to {large.megabytes:.0f} MB"
        print(f"| `{label}` | {' | '.join(cells)} | {growth} |", flush=True)


def sizes(folder):
    def command(line, spec):
        operands = [spec] * (2 if line == "diff" else 1)
        return process(NNSPEC, *line.split(), *operands, cwd=folder)

    named = specs(folder)
    lines = ("check", "summary", "resolve", "compile", "diff", *DRAWINGS)
    lines += ("generate --force", "verify")  # the generated specs share a name
    rows = {line: {name: command(line, spec) for name, spec in named.items()} for line in lines}
    table("Cold process", rows, named)


def calls(folder):
    steps = {
        "load()": lambda arch: arch,
        ".summary()": lambda arch: arch.summary(),
        ".resolved()": lambda arch: arch.resolved(),
        ".source()": lambda arch: arch.source(),
        ".svg()": lambda arch: arch.svg(),
        '.build("meta")': lambda arch: arch.build("meta"),
        ".verify()": lambda arch: arch.verify(),
    }
    named = specs(folder)
    rows = {
        label: {name: lambda s=spec, f=step: f(first_load(s)) for name, spec in named.items()}
        for label, step in steps.items()
    }
    table("Live process, with `load()`", rows, named)
