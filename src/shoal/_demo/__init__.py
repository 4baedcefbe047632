"""The main job, as `shoal demo` and the benchmarks run it."""
