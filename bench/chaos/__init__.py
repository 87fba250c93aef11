"""One `tagmate serve` on all four fake platforms, under faults. bench/README.md describes it."""
