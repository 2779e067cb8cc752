# shellcheck shell=bash
# The set-up of the demo and the benchmark: a coordinator, shards that hold the
# data set, and the relay that stands for the network between them.

# Sets PX_RELAY to the relay's program.
px_start_lab() {
	local shard shards=4
	px_build_and_install
	PX_RELAY=$PX_WORK/relay
	gcc -O2 -o "$PX_RELAY" "$PX_LIB/relay.c"

	px_note "Starting a coordinator and $shards shards"
	px_prepare_clusters
	# A vacuum in mid-run would take a core from whichever query it met.
	px_configure_cluster template "autovacuum = off"
	px_start_cluster coordinator
	px_start_shards "$shards"

	px_note "Loading data"
	px_psql coordinator -f "$PX_LIB/dataset/coordinator.sql"
	for ((shard = 0; shard < shards; shard++)); do
		px_psql "shard$shard" -v shard="$shard" -v shards="$shards" -f "$PX_LIB/dataset/shard.sql"
	done
}
