"""A simulated dialysis unit, for the demo, the tests and the benchmarks."""
