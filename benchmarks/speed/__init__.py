"""Speed benchmarks of moodvane and peer tools. docs/benchmarks.md describes the method."""
