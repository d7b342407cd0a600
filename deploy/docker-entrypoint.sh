#!/bin/sh
# Runs a legate command, with or without the program's name in front. An agent
# also gets the image's directories, which its own flags may override.
set -eu

case ${1:-} in
legate | consul) shift ;;
sh | /*) exec "$@" ;;
esac

if [ "${1:-}" = agent ]; then
	shift
	config=${LEGATE_CONFIG_DIR:-/consul/config}
	# JSON in this variable keeps a secret off the command line.
	json=${LEGATE_LOCAL_CONFIG:-${CONSUL_LOCAL_CONFIG:-}}
	if [ -n "$json" ]; then
		(umask 077 && printf '%s\n' "$json" >"$config/local.json")
	fi
	set -- agent -data-dir="${LEGATE_DATA_DIR:-/consul/data}" -config-dir="$config" "$@"
fi
exec legate "$@"
