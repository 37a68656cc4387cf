"""What the scripts share: the corpus, outside tools, conformance checks and benchmarks."""
