# shellcheck shell=bash
# Finds PostgreSQL, and builds and installs the extension without writing to
# either the checkout or that installation.

# Sets PG_CONFIG, PX_MAJOR and PX_BINDIR.
px_find_postgres() {
	px_need_program make
	px_need_program gcc
	px_need libc6-dev gcc -E -include stdio.h -x c /dev/null
	[[ -n ${PG_CONFIG:-} ]] || px_need_program pg_config libpq-dev
	px_install_missing

	PG_CONFIG=${PG_CONFIG:-pg_config}
	PX_BINDIR=$("$PG_CONFIG" --bindir) || px_die "cannot run PG_CONFIG ($PG_CONFIG)"
	PX_MAJOR=$("$PG_CONFIG" --version | sed 's/^PostgreSQL \([0-9]*\).*/\1/')
	((PX_MAJOR >= 14)) || px_die "PostgreSQL $PX_MAJOR is too old; set PG_CONFIG to 14 or later"

	local server=$PX_BINDIR/postgres headers fdw file
	headers=$("$PG_CONFIG" --includedir-server)/postgres.h
	fdw=$("$PG_CONFIG" --sharedir)/extension/postgres_fdw.control
	if [[ $PX_BINDIR == /usr/lib/postgresql/* ]]; then
		px_need "postgresql-$PX_MAJOR" test -e "$server"
		px_need "postgresql-server-dev-$PX_MAJOR" test -e "$headers"
		# The server's headers include GSSAPI's, which its package does not pull in.
		px_need libkrb5-dev test -e /usr/include/gssapi/gssapi.h
		px_install_missing
	fi
	for file in "$server" "$headers" "$fdw"; do
		[[ -e $file ]] || px_die "$file is missing; install PostgreSQL's server, headers and contrib"
	done
	PG_CONFIG=$PX_BINDIR/pg_config
}

# Sets px_compiler and px_cflags.  A binary distribution names the compiler of
# the machine that built it, and warnings that only that compiler may know.
px_choose_compiler() {
	local flag
	px_compiler=$("$PG_CONFIG" --cc)
	px_cflags=$("$PG_CONFIG" --cflags)
	if ! command -v "${px_compiler%% *}" >/dev/null; then
		px_compiler=gcc
		for flag in $px_cflags; do
			if [[ $flag == -W* ]] && ! gcc "$flag" -E -x c /dev/null &>/dev/null; then
				px_cflags=${px_cflags/ $flag/}
			fi
		done
	fi
	if command -v ccache >/dev/null && [[ -w ${HOME:-} ]]; then
		px_compiler="ccache $px_compiler"
	fi
	px_cflags+=" -idirafter scripts/lib/fallback ${COPT:-}"
	# Points debuggers at the checkout, and keeps PX_WORK out of ccache's keys.
	px_cflags+=" '-fdebug-prefix-map=$PX_BUILD=$PX_ROOT'"
}

# Runs make in the copy of the sources.
px_make() {
	make --silent --no-print-directory -C "$PX_BUILD" \
		PG_CONFIG="$PG_CONFIG" CC="$px_compiler" CFLAGS="$px_cflags" "$@"
}

# px_copy_tree FROM TO [TAR_OPTION]...
px_copy_tree() {
	mkdir -p "$2"
	tar -C "$1" "${@:3}" -cf - . | tar -C "$2" --no-same-owner --no-same-permissions -xf -
}

# Builds a fresh copy of the sources in PX_BUILD.
px_build() {
	PX_BUILD=$PX_WORK/build
	rm -rf "$PX_BUILD"
	px_copy_tree "$PX_ROOT" "$PX_BUILD" --exclude={.git,'*.o','*.so',./results,./output_iso,./tmp_check,'./regression.*'}
	chmod -R go+rX "$PX_BUILD"
	px_choose_compiler
	px_make -j "$PX_JOBS"
}

# Installs the build in a private copy of PostgreSQL, and points PX_BINDIR at it.
# PostgreSQL finds its files relative to its programs, so the copy keeps the layout.
px_install_privately() {
	local copy=$PX_WORK/install directories directory program
	directories=("$("$PG_CONFIG" --pkglibdir)" "$("$PG_CONFIG" --sharedir)")
	for directory in "${directories[@]}"; do
		px_copy_tree "$directory" "$copy$directory" \
			--exclude={'pxrescan*','*.a',./bitcode,./doc,./locale,./man,./terminfo,./zoneinfo}
	done
	mkdir -p "$copy$PX_BINDIR"
	for program in "$PX_BINDIR"/{postgres,psql,pgbench,pg_*,*db}; do
		[[ ! -e $program ]] || cp "$program" "$copy$PX_BINDIR"
	done
	px_quietly px_make install DESTDIR="$copy"
	PX_BINDIR=$copy$PX_BINDIR

	px_is_relocated || px_rewrite_paths "$copy" "${directories[@]}"
	px_is_relocated || px_die "a copy of this PostgreSQL does not use its own files"
}

px_is_relocated() {
	local directory
	directory=$("$PX_BINDIR/pg_config" --pkglibdir)
	compgen -G "$directory/pxrescan.*" >/dev/null && [[ ! $directory -ef $("$PG_CONFIG" --pkglibdir) ]]
}

# px_rewrite_paths COPY DIRECTORY...
# conda writes its prefix into the programs over a long placeholder, which defeats
# their relative search.  What is left of the placeholder has room for COPY.
px_rewrite_paths() {
	local directory
	for directory in "${@:2}"; do
		COPY=$1 DIRECTORY=$directory perl -0777 -pi -e '
			my $room = length $ENV{COPY};
			s/\Q$ENV{DIRECTORY}\E\0{$room}(?=\0)/$ENV{COPY}$ENV{DIRECTORY}/g
		' "$PX_BINDIR"/{postgres,pg_config}
	done
}

px_build_and_install() {
	px_note "Building for $("$PG_CONFIG" --version)"
	px_build || px_die "the build failed"
	px_install_privately
}
