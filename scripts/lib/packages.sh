# shellcheck shell=bash
# Installs what is missing on Debian and Ubuntu, and names it elsewhere.
#
# The px_need functions only take note, so that px_install_missing asks for
# everything at once.

px_missing_packages=()

# px_need PACKAGE COMMAND...: PACKAGE is missing unless COMMAND succeeds.
px_need() {
	"${@:2}" &>/dev/null || px_missing_packages+=("$1")
}

# px_need_program PROGRAM [PACKAGE]
px_need_program() {
	px_need "${2:-$1}" command -v "$1"
}

px_install_missing() {
	((${#px_missing_packages[@]})) || return 0
	local packages=("${px_missing_packages[@]}") apt=(env DEBIAN_FRONTEND=noninteractive apt-get)
	local answer
	px_missing_packages=()

	command -v apt-get >/dev/null ||
		px_die "install this system's equivalent of these Debian packages: ${packages[*]}"
	px_note "About to install with apt-get: ${packages[*]}"
	[[ ${packages[*]} != *postgresql-[0-9]* ]] ||
		px_note "Debian's server package also creates and starts a cluster of its own."
	if [[ -t 0 && -t 2 ]]; then
		read -r -p "Go on? [Y/n] " answer || answer=no
		[[ $answer != [nN]* ]] || px_die "stopped without installing them"
	fi
	if ((EUID != 0)); then
		sudo true 2>/dev/null ||
			px_die "ask an administrator to run: apt-get install ${packages[*]}"
		apt=(sudo "${apt[@]}")
	fi
	apt+=(-o DPkg::Lock::Timeout=300)

	# One unreachable source need not matter; the installation says if it does.
	"${apt[@]}" update -qq || true
	# Upgrading a server package would restart the machine's own clusters.
	px_quietly "${apt[@]}" install -y --no-install-recommends --no-upgrade "${packages[@]}"
}

# px_find_python MODULE...: sets PX_PYTHON to an interpreter that has the modules.
# Debian's modules serve only Debian's interpreter, which may not be first on PATH.
px_find_python() {
	local module
	for PX_PYTHON in python3 /usr/bin/python3; do
		px_python_has "$@" && return
	done
	for module; do
		px_need "python3-$module" px_python_has "$module"
	done
	px_install_missing
}

px_python_has() {
	local IFS=,
	"$PX_PYTHON" -c "import $*" 2>/dev/null
}
