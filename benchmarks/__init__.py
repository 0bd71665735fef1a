"""Speed and memory benchmarks against other libraries. docs/speed.md has the commands and the figures."""
