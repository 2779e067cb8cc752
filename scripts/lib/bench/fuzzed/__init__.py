"""The fuzzer's schemas and queries, from test/fuzz, at a size worth timing."""
