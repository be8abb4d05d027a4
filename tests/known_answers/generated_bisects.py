"""Runs generated bisects whose truth is known: generated_bisects.py MEMBISECT [COUNT [FIRST_SEED]]

Each has two to four small packages. Some bring a fault at one release, and the others only look as if they
might. It fails on any wrong culprit, on a guilty package that is cleared, on a fault that is denied, and when
over 5% of the answers are incomplete.
"""

import collections
import random
import sys
from dataclasses import dataclass

from written_bisects import bisect, culprits

LIBRARY = """import collections, random, time
kept, others, cache, unlucky = [], [], collections.deque(maxlen={entries}), random.random() < 0.7
{on_import}
def a():
    {a}
def b():
    {b}
"""
JOB = """import {names}
own = []
for batch in range({steps} // {first}.BATCH):
    data = bytearray({size} * {first}.BATCH)
    {keep}
{calls}"""


@dataclass
class Package:
    name: str
    habit: str
    releases: int
    change: int  # the first release with its habit
    earlier: int  # where a misleading change before that one comes, if there is room
    size: int

    def source(self, minor, steps):
        has_changed = minor >= self.change
        block = f"bytearray({self.size})"
        parts = {"a": f"len({block})", "b": "pass", "on_import": "BATCH = 1", "entries": steps // 3}
        if has_changed:
            parts |= {
                "leak": {"a": f"kept.append({block})"},
                "flaky leak": {"a": f"kept.append({block}) if unlucky else len({block})"},
                "late leak": {"a": f"others.append(0); len(others) > {steps // 2} and kept.append({block})"},
                "peak": {"b": f"len(bytearray({self.size * 200}))"},
                "leak after a cache": {"a": f"kept.append({block})"},
                "leak after a mended one": {"b": f"kept.append({block})"},
                "leak after a crash": {"a": f"kept.append({block})"},
                "faster leak": {"a": f"kept.append(bytearray({self.size * 3 // 2}))"},
                "slower": {"b": "time.sleep(0.001)"},
                "larger batches": {"on_import": "BATCH = 2"},
                "heavier import": {"on_import": "BATCH, TABLE = 1, bytes([1]) * 3_000_000"},
                "old leak": {"a": f"kept.append({block})"},
            }.get(self.habit, {})
        elif self.habit in ("faster leak", "old leak"):
            parts["a"] = f"kept.append({block})"
        elif minor >= self.earlier:
            parts |= {
                "leak after a cache": {"a": f"cache.append({block})"},
                "leak after a mended one": {"a": f"others.append({block})"}
                if minor < self.change - 1
                else {},
                "leak after a crash": {"on_import": "raise ImportError"} if minor < self.change - 1 else {},
                "leak that came and went": {"a": f"kept.append({block})"},
            }.get(self.habit, {})
        return LIBRARY.format(**parts)

    def boundary(self, minor):
        return self.name, f"1.{minor - 1}", f"1.{minor}"


FAULTS = [
    "leak", "flaky leak", "late leak", "peak", "leak after a cache", "leak after a mended one",
    "leak after a crash", "faster leak",
]  # fmt: skip
HARMLESS = ["none", "slower", "heavier import", "old leak", "leak that came and went"]


def generate(seed):
    """Returns the case, its packages, and whether the job leaks by itself."""
    choose = random.Random(seed)
    habits = [choose.choice(FAULTS) for _ in range(choose.choice([0, 1, 1, 1, 1, 2]))]
    habits += [choose.choice(HARMLESS) for _ in range(choose.randint(2, 4) - len(habits))]
    choose.shuffle(habits)
    keeps_data = choose.random() < 0.25
    # The packages are called once a batch, so only the job's own leak is the same with larger ones.
    if keeps_data and set(habits) <= {"none", "slower", "heavier import"}:
        habits[0] = "larger batches"
    packages = []
    for number, habit in enumerate(habits):
        releases = choose.randint(7 if "after" in habit else 2, 10)
        change = choose.randint(4 if "after" in habit else 1, releases - 1)
        earlier = choose.randint(1, max(1, change - 2))
        packages.append(
            Package(f"lib{number}", habit, releases, change, earlier, choose.randint(20, 300) * 1000)
        )
    steps = choose.choice([200, 300, 500])
    ends = [",".join(f"{one.name}==1.{(one.releases - 1) * is_bad}" for one in packages) for is_bad in (0, 1)]
    case = {
        "RELEASES": [
            (one.name, f"1.{minor}", one.source(minor, steps), [])
            for one in packages
            for minor in range(one.releases)
        ],
        "JOB": JOB.format(
            names=", ".join(one.name for one in packages),
            first=packages[0].name,
            steps=steps,
            size=choose.randint(20, 200) * 1000,
            keep="own.append(data)" if keeps_data else "del data",
            calls="".join(f"    {one.name}.a()\n    {one.name}.b()\n" for one in packages),
        ),
        "ARGS": f"--good {ends[0]} --bad {ends[1]} --no-reduce --no-newest",
    }
    return case, packages, keeps_data


def grade(answer, packages, keeps_data):
    guilty = [one for one in packages if one.habit in FAULTS]
    truth = {one.boundary(one.change) for one in guilty}
    # A bounded cache does raise the peak, and may be named as long as it is not called a leak.
    caches = {one.boundary(one.earlier) for one in guilty if one.habit == "leak after a cache"}
    for named, culprit in zip(culprits(answer), answer.get("culprits") or [], strict=True):
        if named not in truth and (named not in caches or culprit["finding"]["shape"] == "linear"):
            return "wrong"
    if any(one.name in (answer.get("cleared") or []) for one in guilty):
        return "wrong"
    if answer.get("outcome") == "inconclusive":
        return "incomplete"
    leaks_anyway = keeps_data or any(one.habit == "old leak" for one in packages)
    if answer.get("outcome") != ("found" if guilty else "workload" if leaks_anyway else "no-difference"):
        return "wrong"
    return "right" if truth <= set(culprits(answer)) else "incomplete"


def main(membisect, count=100, first=0):
    tally = collections.Counter()
    for seed in range(int(first), int(first) + int(count)):
        case, packages, keeps_data = generate(seed)
        answer, _ = bisect(membisect, case)
        kind = grade(answer, packages, keeps_data)
        tally[kind] += 1
        if kind != "right":
            print(
                f"{seed}: {kind}, {answer.get('outcome')} {culprits(answer)}, {answer['reason']}",
                *packages,
                sep="\n  ",
                flush=True,
            )
    print(", ".join(f"{tally[kind]} {kind}" for kind in ("right", "incomplete", "wrong")))
    return tally["wrong"] == 0 and tally["incomplete"] <= max(1, 0.05 * int(count))  # a sample varies more


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
