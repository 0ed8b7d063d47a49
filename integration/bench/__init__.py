"""Benchmarks that compare tdferry with baseline tools. scripts/bench.sh runs them."""
