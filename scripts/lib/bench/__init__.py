"""The measurements of scripts/bench, which starts the servers for them."""
