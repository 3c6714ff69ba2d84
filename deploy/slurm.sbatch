#!/bin/bash
# One job that starts Ray on its nodes, runs a cadsearch command there, and resumes it when the job
# is requeued or nears its time limit. See docs/guides/cluster.md.
#
#   sbatch --nodes=4 --cpus-per-task=16 deploy/slurm.sbatch sweep screen --data cohort.csv
#
# Submit it with cadsearch's environment active, from a workspace that every node can reach.
#SBATCH --job-name=cadsearch
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail

most_restarts=50 # a fold that is longer than the time limit would be requeued for ever

(($#)) || { echo "Give the command too, as in: sbatch slurm.sbatch sweep screen" >&2 && exit 2; }

address_of() {
    getent ahostsv4 "$(scontrol show node "$1" | grep -oP 'NodeAddr=\K\S+')" | awk '{print $1; exit}'
}

# The token and the keys last as long as this run of the job, and are never on a shared disk.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
head_node=$SLURMD_NODENAME head_address=$(address_of "$SLURMD_NODENAME")
port=$((20000 + SLURM_JOB_ID % 10000)) # other jobs may share these nodes
export RAY_AUTH_TOKEN head_node head_address port
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/

remove_private_folder() {
    trap '' TERM # Slurm's signal goes to rm too, and would leave some keys behind
    rm -rf "$folder"
}

# Gives this shell a folder on its node's own disk, with a certificate for that node.
enter_private_folder() {
    folder=$(mktemp -d /tmp/cs.XXXXXX) # short, because Ray's socket paths start here
    trap remove_private_folder EXIT
    python -m cadsearch.search.on_ray.tls "$folder/tls" "$1"
    # shellcheck disable=SC1091
    . "$folder/tls/settings"
}

run_node() {
    set -euo pipefail
    local address
    address=$(address_of "$SLURMD_NODENAME")
    enter_private_folder "$address"
    # Ray probes cloud-metadata addresses unless HOME holds this file.
    export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache} PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local}
    export HOME=$folder
    echo '{}' >"$HOME/ray_bootstrap_config.yaml"

    local role=(--address="$head_address:$port")
    if [[ $SLURMD_NODENAME == "$head_node" ]]; then
        role=(--head --port="$port" --include-dashboard=false)
    else
        until (: <"/dev/tcp/$head_address/$port") 2>/dev/null; do sleep 1; done
    fi
    trap 'remove_private_folder; wait; exit 0' TERM # Slurm may kill this shell before Ray has ended
    ray start --block "${role[@]}" --node-ip-address="$address" --num-cpus="$SLURM_CPUS_ON_NODE" \
        --temp-dir="$folder/ray" --min-worker-port=0 --max-worker-port=0 &>"$folder/ray.log" &
    wait $! || { cat "$folder/ray.log" >&2 && exit 1; }
}
export -f address_of remove_private_folder enter_private_folder run_node

srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" bash -c run_node &
nodes=$!
enter_private_folder "$head_address"
cadsearch "$@" --address "$head_address:$port" --wait 600 &
driver=$!

is_out_of_time=false
trap 'is_out_of_time=true; kill "$driver"' USR1
trap 'kill "$driver" 2>/dev/null || true; remove_private_folder' TERM
status=0
while kill -0 "$driver" 2>/dev/null; do # a signal ends the wait, and not yet the driver
    wait "$driver" && status=0 || status=$?
done

scancel --signal=TERM "$SLURM_JOB_ID" 2>/dev/null || true # to the nodes' step, and not this shell
wait "$nodes" || true
remove_private_folder # now, since a requeue kills this shell
if $is_out_of_time && ((status && ${SLURM_RESTART_COUNT:-0} < most_restarts)); then
    echo "The time limit is near, so the job goes back into the queue."
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
