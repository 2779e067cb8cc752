# shellcheck shell=bash
# Temporary clusters of the PostgreSQL in PX_BINDIR, on free loopback ports.
#
# A cluster has a name; its data directory and log are PX_RUN/NAME and
# PX_RUN/NAME.log, and its port is PX_PORT[NAME].

declare -A PX_PORT

# PostgreSQL refuses to run as root.
px_as_server_user() {
	local become=()
	((EUID != 0)) || become=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
	(cd "$PX_RUN" && HOME=$PX_RUN exec "${become[@]}" "$@")
}

px_prepare_clusters() {
	local variable
	# The caller's libpq settings would lead clients to the caller's clusters.
	for variable in "${!PG@}"; do
		[[ $variable == PG_* ]] || unset "$variable"
	done
	export PGHOST=127.0.0.1 PGUSER=postgres PGDATABASE=postgres
	export PATH=$PX_BINDIR:$PATH

	PX_RUN=$PX_WORK/run
	mkdir -m 700 "$PX_RUN"
	((EUID != 0)) || chown nobody "$PX_RUN"
	px_at_exit px_stop_clusters
	px_create_template
}

# Clusters that are created from now on are copies of this one.
px_create_template() {
	rm -rf "$PX_RUN/template"
	px_quietly px_as_server_user "$PX_BINDIR/initdb" --no-sync --auth=trust --username=postgres \
		--encoding=UTF8 --no-locale --wal-segsize=1 template
	px_configure_cluster template "listen_addresses = '$PGHOST'" \
		"unix_socket_directories = '$PX_RUN'" "fsync = off"
}

# px_configure_cluster NAME SETTING...: takes effect at the next start.
px_configure_cluster() {
	px_create_cluster "$1"
	printf '%s\n' "${@:2}" >>"$PX_RUN/$1/postgresql.conf"
}

px_create_cluster() {
	[[ -d $PX_RUN/$1 ]] || px_as_server_user cp -Rp template "$1"
}

# px_start_cluster NAME [WRAPPER...]: WRAPPER is a command to run the server under.
px_start_cluster() {
	local name=$1 launcher=$PX_WORK/start-$1 log=$PX_RUN/$1.log
	px_create_cluster "$name"
	printf '#!%s\nexec %s"$@"\n' "$BASH" "$(printf '%q ' "${@:2}" "$PX_BINDIR/postgres")" >"$launcher"
	chmod +x "$launcher"

	# Only binding shows that a port is free.  These lie below the ephemeral range.
	for _ in {1..20}; do
		PX_PORT[$name]=$((20000 + RANDOM % 12000))
		rm -f "$log"
		px_as_server_user "$PX_BINDIR/pg_ctl" start --timeout=300 -D "$name" -l "$log" \
			-p "$launcher" -o "-p ${PX_PORT[$name]}" &>/dev/null && return
		grep -qE 'could not bind|lock file .* already exists' "$log" || break
	done
	cat "$log" >&2
	px_die "could not start the cluster $name"
}

# px_start_shards COUNT: sets PX_SHARDS to their ports.
px_start_shards() {
	local shard
	PX_SHARDS=()
	for ((shard = 0; shard < $1; shard++)); do
		px_start_cluster "shard$shard"
		PX_SHARDS+=("${PX_PORT[shard$shard]}")
	done
}

# px_stop_cluster NAME [MODE]
px_stop_cluster() {
	px_as_server_user pg_ctl stop --silent --timeout=300 -D "$1" -m "${2:-fast}"
}

# Searches for the servers, because an interrupted TAP test leaves some of its own.
px_stop_clusters() {
	local pid_file
	while IFS= read -r pid_file; do
		px_stop_cluster "${pid_file%/*}" immediate || true
	done < <(find "$PX_RUN" -name postmaster.pid)
}

# px_psql NAME [PSQL_OPTION]...
px_psql() {
	psql --no-psqlrc --quiet -v ON_ERROR_STOP=1 -p "${PX_PORT[$1]}" "${@:2}"
}
