"""One module for each section of the benchmark, with a function run(lab, report)."""
