"""Results as Markdown tables and as a plot. A ratio above 1 means that Ferry is ahead."""

from dataclasses import dataclass
from html import escape
from statistics import geometric_mean, median

FERRY, MAIN_PEER = "Ferry", "LiteRT"


@dataclass
class Result:
    model: str
    group: str
    threads: int
    # By runtime: the median of each round, and what each fresh process took to its first result.
    round_ms: dict[str, list[float]]
    start_ms: dict[str, list[float]]
    resident_bytes: dict[str, list[float]]
    private_bytes: dict[str, list[float]]

    def ratio(self, peer: str) -> float | None:
        """Pairing the rounds cancels a machine whose speed drifts."""
        if peer not in self.round_ms:
            return None
        return median(p / f for p, f in zip(self.round_ms[peer], self.round_ms[FERRY], strict=True))

    def ratio_to_fastest(self) -> float | None:
        ratios = [self.ratio(peer) for peer in self.round_ms if peer != FERRY]
        return min((ratio for ratio in ratios if ratio), default=None)


def table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(len(row[i]) for row in [header, *rows]) for i in range(len(header))]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(row: list[str]) -> str:
        cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        return f"| {' | '.join(cells)} |\n"

    return "".join(map(line, [header, rule, *rows]))


def times(ratio: float | None) -> str:
    return f"{ratio:.2f}\N{MULTIPLICATION SIGN}" if ratio else "-"


def mean_ratio(ratios: list[float | None]) -> str:
    known = [ratio for ratio in ratios if ratio]
    return times(geometric_mean(known) if known else None)


def speed_table(results: list[Result]) -> str:
    peers = list(dict.fromkeys(name for r in results for name in r.round_ms if name != FERRY))
    header = ["model", "Ferry ms"]
    rows = [[r.model, f"{median(r.round_ms[FERRY]):.3g}"] for r in results]
    means = ["geometric mean", ""]
    for peer in peers:
        header += [f"{peer} ms", "ratio"]
        means += ["", mean_ratio([r.ratio(peer) for r in results])]
        for row, r in zip(rows, results, strict=True):
            row += [
                f"{median(r.round_ms[peer]):.3g}" if r.ratio(peer) else "-",
                times(r.ratio(peer)),
            ]
    if len(peers) > 1:
        header.append("fastest peer")
        means.append(mean_ratio([r.ratio_to_fastest() for r in results]))
        for row, r in zip(rows, results, strict=True):
            row.append(times(r.ratio_to_fastest()))
    return table(header, [*rows, means])


def start_table(results: list[Result]) -> str:
    pair = (FERRY, MAIN_PEER)
    header = ["model", *(f"{n} {unit}" for unit in ("ms", "MiB", "private MiB") for n in pair)]
    rows = [
        [
            r.model,
            *(f"{median(r.start_ms[name]):.3g}" for name in pair),
            *(f"{median(r.resident_bytes[name]) / 2**20:.1f}" for name in pair),
            *(f"{median(r.private_bytes[name]) / 2**20:.1f}" for name in pair),
        ]
        for r in results
    ]
    return table(header, rows)


def markdown(results: list[Result]) -> str:
    parts = []
    for group, threads in sorted({(r.group, r.threads) for r in results}):
        chosen = [r for r in results if (r.group, r.threads) == (group, threads)]
        parts += [f"### {group}, {threads} thread{'s' * (threads > 1)}\n", speed_table(chosen)]
    fewest = min(r.threads for r in results)
    if started := [r for r in results if r.threads == fewest and MAIN_PEER in r.start_ms]:
        parts += ["### From opening the file to the first result: time, and memory added\n"]
        parts += [start_table(started)]
    return "\n".join(parts)


def plot(results: list[Result]) -> str:
    """An SVG with a bar for each model and thread count: LiteRT's time over Ferry's."""
    left, width, bar, colours = 190, 460, 11, ("#1f78b4", "#fd9f40", "#33a02c", "#6a3d9a")
    ratios = {(r.model, r.threads): ratio for r in results if (ratio := r.ratio(MAIN_PEER))}
    models = list(dict.fromkeys(model for model, _ in ratios))
    thread_counts = sorted({threads for _, threads in ratios})
    unit, row = width / max(1.0, *ratios.values()), bar * len(thread_counts) + 8
    height = 44 + row * len(models)
    shapes = ['<rect width="100%" height="100%" fill="white"/>']
    shapes.append('<text x="8" y="20">LiteRT time / Ferry time</text>')
    for place, threads in enumerate(thread_counts):
        fill = f'fill="{colours[place % len(colours)]}"'
        name = f"{threads} thread{'s' * (threads > 1)}"
        shapes.append(f'<text x="{left + 80 * place}" y="20" {fill}>■ {name}</text>')
        for line, model in enumerate(models):
            if ratio := ratios.get((model, threads)):
                y, end = 36 + row * line + bar * place, ratio * unit
                shapes.append(
                    f'<rect x="{left}" y="{y}" width="{end:.1f}" height="{bar - 1}" {fill}/>'
                )
                shapes.append(f'<text x="{left + end + 4:.1f}" y="{y + 9}">{ratio:.2f}</text>')
    for line, model in enumerate(models):
        y = 36 + row * line + row // 2
        shapes.append(f'<text x="{left - 8}" y="{y}" text-anchor="end">{escape(model)}</text>')
    shapes.append(f'<path d="M{left + unit:.1f} 30V{height}" stroke="black" stroke-dasharray="3"/>')
    size = f'width="{left + width + 40}" height="{height}"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([svg, *shapes, "</svg>\n"])
