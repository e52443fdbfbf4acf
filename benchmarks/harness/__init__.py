"""What the benchmarks share: their context, result tables, metrics, timers and network cache."""
