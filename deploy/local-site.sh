#!/usr/bin/env bash
# Runs a cluster on one machine until Ctrl-C: three nats-server nodes and two relay processes.
#
#   deploy/local-site.sh DIR [FLAG...]
#
# DIR keeps the home, the nodes' data, and each process's log and pid. The flags go to `weir relay`.
# The relays listen on HOST (127.0.0.1) at PORT (7460) and PORT+10, and the rest lies within PORT+32.
set -euo pipefail

dir=${1:?usage: $0 DIR [weir relay flags]}
shift
host=${HOST:-127.0.0.1} port=${PORT:-7460}

need() {
	command -v "$1" >/dev/null || { echo "$1 is not on the PATH; install it with: $2" >&2; exit 1; }
}
PATH=$PATH:/usr/sbin
need weir "go install ./cmd/weir"
need nats-server "go install github.com/nats-io/nats-server/v2@latest"

umask 077
mkdir -p "$dir"
dir=$(cd "$dir" && pwd)
[[ -e $dir/home/settings.toml ]] || weir init --home "$dir/home"
[[ -s $dir/secret ]] || od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >"$dir/secret"
secret=$(<"$dir/secret")

relays=() nodes=()
# stop ends processes that this script has started and that still run.
stop() {
	for pid; do
		if [[ $'\n'$(jobs -rp)$'\n' == *$'\n'$pid$'\n'* ]]; then kill "$pid"; fi
	done
	for pid; do wait "$pid" || true; done
}
trap 'stop ${relays[@]+"${relays[@]}"}; stop ${nodes[@]+"${nodes[@]}"}' EXIT
trap 'exit 0' INT TERM

urls='' routes=''
for n in 0 1 2; do
	urls+=${urls:+,}nats://weir:$secret@$host:$((port + 20 + n))
	routes+=${routes:+, }\"nats://route:$secret@$host:$((port + 30 + n))\"
done
# The import lets the relay confirm that the nodes sync. A store in the default account has to stay there.
stats='"$SYS.REQ.SERVER.PING.STATSZ"'
users="system_account: SYS
accounts {
  SYS { exports: [{service: $stats, response_type: stream, accounts: [WEIR]}] }
  WEIR {
    jetstream: enabled
    users: [{user: weir, password: \"$secret\"}]
    imports: [{service: {account: SYS, subject: $stats}, to: weir.servers}]
  }
}"
if compgen -G "$dir"'/nats?/jetstream/$G' >/dev/null; then users="authorization { user: weir, password: \"$secret\" }"; fi
for n in 0 1 2; do
	node=nats$((n + 1))
	cat >"$dir/$node.conf" <<-EOF
		server_name: $node
		listen: "$host:$((port + 20 + n))"
		$users
		# Without sync_interval, a power cut on all nodes loses what they have confirmed.
		jetstream { store_dir: "$dir/$node", sync_interval: always }
		cluster {
		  name: weir
		  listen: "$host:$((port + 30 + n))"
		  authorization { user: route, password: "$secret" }
		  routes: [$routes]
		}
	EOF
	if ! nats-server -t -c "$dir/$node.conf" >"$dir/$node.log" 2>&1; then
		cat "$dir/$node.log" >&2
		echo "this script needs nats-server 2.10 or later: go install github.com/nats-io/nats-server/v2@latest" >&2
		exit 1
	fi
	nats-server -c "$dir/$node.conf" >"$dir/$node.log" 2>&1 &
	nodes+=($!)
	echo $! >"$dir/$node.pid"
done

# await waits for a process to log a line.
await() {
	until grep -qs "$3" "$dir/$1.log"; do
		kill -0 "$2" 2>/dev/null || { echo "$1 has stopped:" >&2; tail -n 5 "$dir/$1.log" >&2; exit 1; }
		sleep 0.1
	done
}
for n in 0 1 2; do await "nats$((n + 1))" "${nodes[n]}" 'Server is ready'; done

for n in 0 1; do
	relay=relay$((n + 1)) at=$((port + 10 * n))
	: >"$dir/$relay.log"
	WEIR_NATS=$urls weir relay --home "$dir/home" --listen "$host:$at" --http "$host:$((at + 1))" --dns off "$@" >>"$dir/$relay.log" 2>&1 &
	relays+=($!)
	echo $! >"$dir/$relay.pid"
	await "$relay" $! '^ready'
done

cat >&2 <<EOF
ready: the cluster runs until Ctrl-C. In another terminal:

  export WEIR_HOME='$dir/home' WEIR_RELAY=$host:$port,$host:$((port + 10))
  weir status
EOF
wait
