"""The comparison that ends most benchmarks."""

import timeit


def assert_faster(benchmark, ours, peer, ratio, rounds=3, peer_rounds=2, warmup_rounds=1):
    """Time both calls, note the ratio of their least times, and require at least `ratio`."""
    benchmark.pedantic(ours, rounds=rounds, warmup_rounds=warmup_rounds)
    if benchmark.enabled:
        least = min(timeit.repeat(peer, number=1, repeat=peer_rounds))
        reached = benchmark.extra_info["ratio"] = least / benchmark.stats.stats.min
        assert reached >= ratio
