"""Our `flash` against the fastest peer in each case, and the means of each family of cases."""

import statistics
import sys
from dataclasses import dataclass

from row_figures import Row, label, median_ms, of_bandwidth, of_peak, print_table

# Speculative decoding has a few queries.
MOST_DECODE_QUERIES = 16
WORKS = ("Prefill and encoders", "Decode", "Forward plus backward")
TYPES = ("float32", "bfloat16", "float16", "q8_0", "q4_0")


def family_of(row: Row) -> tuple[str, str]:
    case = row["case"]
    work = WORKS[2] if case["pass"] != "forward" else WORKS[case["seq_len"] <= MOST_DECODE_QUERIES]
    return work, case.get("kv_dtype") or case["dtype"]


def rmse(row: Row) -> float:
    return float(row["deviation"]["rmse"])


@dataclass(frozen=True)
class Contest:
    own: Row
    peers: list[Row]

    @property
    def rival(self) -> Row | None:
        """A peer that refuses a case, or gets it wrong, is not in the contest for it."""
        return min((row for row in self.peers if row["status"] == "ok"), key=median_ms, default=None)

    @property
    def speed_up(self) -> float:
        assert self.rival is not None
        return median_ms(self.rival) / median_ms(self.own)

    @property
    def share(self) -> float:
        return of_bandwidth(self.own) if family_of(self.own)[0] == "Decode" else of_peak(self.own)

    def line(self) -> list[str]:
        ours = [label(self.own), f"{median_ms(self.own):.3g}"]
        if (rival := self.rival) is None:
            return [*ours, "none is `ok`", "", "", f"{self.share:.0%}", f"{rmse(self.own):.2e}", ""]
        name = f"`{rival['backend']}`" + (f" ({rival['selected']})" if rival.get("selected") else "")
        figures = [f"{median_ms(rival):.3g}", f"{self.speed_up:.2f}", f"{self.share:.0%}"]
        return [*ours, name, *figures, f"{rmse(self.own):.2e}", f"{rmse(rival):.2e}"]


def summary(name: str, contests: list[Contest]) -> list[str]:
    worst = min(contests, key=lambda contest: contest.speed_up)
    shares = [contest.share for contest in contests]
    errors = [rmse(contest.own) / rmse(contest.rival) for contest in contests if contest.rival]
    return [
        name,
        str(len(contests)),
        f"{statistics.geometric_mean(contest.speed_up for contest in contests):.2f}",
        f"{worst.speed_up:.2f}, {label(worst.own)}",
        f"{min(shares):.0%} to {max(shares):.0%}",
        f"{max(errors):.2f}",
    ]


def time_or_status(row: Row) -> str:
    if row["status"] == "unsupported":
        return ""
    time = f"{row['timing']['median_ms']:.3g}" if row["timing"] else ""
    return time if row["status"] == "ok" else f"{time} {row['status']}".strip()


def print_contests(rows: list[Row]) -> None:
    by_case: dict[str, list[Row]] = {}
    for row in rows:
        by_case.setdefault(row["id"], []).append(row)
    contests = [Contest(own, peers) for own, *peers in by_case.values()]
    contests.sort(key=lambda one: (WORKS.index(family_of(one.own)[0]), TYPES.index(family_of(one.own)[1])))

    print_table(
        ["Milliseconds", *(f"`{row['backend']}`" for row in [contests[0].own, *contests[0].peers])],
        (
            [
                label(one.own) + (", both passes" if family_of(one.own)[0] == WORKS[2] else ""),
                *map(time_or_status, [one.own, *one.peers]),
            ]
            for one in contests
        ),
    )
    for work in WORKS:
        if lines := [one.line() for one in contests if family_of(one.own)[0] == work]:
            share = "Of bandwidth" if work == "Decode" else "Of peak"
            print_table(
                [work, "`flash` ms", "Fastest peer", "Its ms", "Speed-up", share, "Our RMSE", "Its RMSE"],
                lines,
            )
    families: dict[str, list[Contest]] = {}
    for contest in contests:
        if contest.rival is not None:
            families.setdefault(", ".join(family_of(contest.own)), []).append(contest)
    print_table(
        [
            "Family",
            "Cases",
            "Geometric mean",
            "Worst case",
            "Of peak or bandwidth",
            "Worst RMSE over the peer's",
        ],
        (summary(*family) for family in families.items()),
    )
    for peer in zip(*(contest.peers for contest in contests), strict=True):
        if not any(row["status"] == "ok" for row in peer):
            print(f"note: {peer[0]['backend']} was in no contest: {peer[0]['reasons'][0]}", file=sys.stderr)
