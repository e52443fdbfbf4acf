"""Each module yields result rows from `run_benchmark(context, ...)`. `registry` names them."""
