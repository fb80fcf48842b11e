"""Kolmogorov distances from simulation, for the cases of `bench_approximations.py`."""

from benchmarks.bench_approximations import SETTINGS

DRAWS, KINDS = 100_000, ["auto", "quadratic"]

if __name__ == "__main__":
    print('| statistic | kind of `"auto"` | its distance | that of `"quadratic"` |')
    print("| --- " * 4 + "|")
    for name, build_view in SETTINGS.items():
        view = build_view()
        distances = view.compare(DRAWS, seed=12345, kinds=KINDS).distances
        cells = [name, view.approximation().kind, *(f"{distances[kind]:.3f}" for kind in KINDS)]
        print(f"| {' | '.join(cells)} |", flush=True)
