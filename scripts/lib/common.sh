# shellcheck shell=bash
# What every script starts with: strict mode, messages and a temporary directory.
#
# PX_ROOT is the checkout, which the scripts only read.  PX_WORK is removed
# however the script ends, after the functions given to px_at_exit have run.

set -euo pipefail
shopt -s nullglob

PX_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
PX_LIB=$PX_ROOT/scripts/lib
PX_JOBS=$(getconf _NPROCESSORS_ONLN)
export PX_ROOT PX_LIB PX_JOBS
export PYTHONDONTWRITEBYTECODE=1

px_exit_functions=()

px_note() {
	printf '%s\n' "$*" >&2
}

px_die() {
	px_note "${0##*/}: $*"
	exit 2
}

# Prints the comment that opens the running script.
px_usage() {
	sed -n '2,/^$/s/^# \{0,1\}//p' "$0"
}

# Runs a command and shows its output only if it fails.
px_quietly() {
	local output
	if ! output=$("$@" 2>&1); then
		px_note "$output"
		px_die "failed: $*"
	fi
}

# Functions run in the reverse order of their registration.
px_at_exit() {
	px_exit_functions=("$1" "${px_exit_functions[@]}")
}

px_clean_up() {
	local action
	# A second Ctrl-C, or a reader that has gone, must not leave servers behind.
	trap '' INT TERM HUP PIPE
	for action in "${px_exit_functions[@]}"; do
		"$action" || true
	done
	rm -rf "$PX_WORK"
}

px_create_work_directory() {
	# The servers may run as another user, who has to read what is built here.
	umask 022
	PX_WORK=$(mktemp -d "${TMPDIR:-/tmp}/pxrescan.XXXXXX")
	trap px_clean_up EXIT
	trap 'exit 129' HUP
	trap 'exit 130' INT
	trap 'exit 141' PIPE
	trap 'exit 143' TERM
	chmod 755 "$PX_WORK"
}
