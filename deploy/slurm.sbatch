#!/bin/bash
# One job that starts Ray on its nodes, runs a cadsearch command there, and resumes it when the job
# is requeued or nears its time limit. See docs/clusters.md.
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
hash cadsearch || { echo "Activate its environment, and keep PATH in any --export." >&2 && exit 2; }

# The last task of an array has the whole array's id as its own.
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}

address_of() {
    getent ahostsv4 "$(scontrol show node "$1" | grep -oP 'NodeAddr=\K\S+')" | awk '{print $1; exit}'
}

# The token and the keys last as long as this run of the job, and are never on a shared disk.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
head_node=$SLURMD_NODENAME head_address=$(address_of "$SLURMD_NODENAME")
port=$((20000 + SLURM_JOB_ID % 6000 * 2)) # and the next. Other jobs may share these nodes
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
    export XDG_CACHE_HOME=${XDG_CACHE_HOME:-~/.cache} PYTHONUSERBASE=${PYTHONUSERBASE:-~/.local}
    export HOME=$folder
    echo '{}' >"$HOME/ray_bootstrap_config.yaml"

    local role=(--address="$head_address:$port") log=$folder/ray.log
    if [[ $SLURMD_NODENAME == "$head_node" ]]; then
        role=(--head --port="$port" --ray-client-server-port=$((port + 1)) --include-dashboard=false)
        log=$head_log
    else
        until (: <"/dev/tcp/$head_address/$port") 2>/dev/null; do sleep 1; done
    fi
    trap 'remove_private_folder; wait; exit 0' TERM # Slurm may kill this shell before Ray has ended
    echo "Ray starts on $SLURMD_NODENAME with $SLURM_CPUS_ON_NODE of its cores."
    ray start --block "${role[@]}" --node-ip-address="$address" --num-cpus="$SLURM_CPUS_ON_NODE" \
        --temp-dir="$folder/ray" --min-worker-port=0 --max-worker-port=0 \
        --dashboard-agent-listen-port=0 &>"$log" &
    wait $! && exit 0
    [[ $SLURMD_NODENAME != "$head_node" ]] || exit 1 # which ends every node's Ray
    cat "$log" >&2 # the sweep outlives a worker
}
export -f address_of remove_private_folder enter_private_folder run_node

enter_private_folder "$head_address"
export head_log=$folder/ray.log # shown from here, since srun drops a failed task's last lines
# Without --cpus-per-task, each task has all that the job holds on its node.
srun --export=ALL --cpu-bind=none --kill-on-bad-exit --wait=0 bash -c run_node &
nodes=$!
cadsearch "$1" --wait 600 "${@:2}" --address "$head_address:$port" & # a later --wait wins
driver=$!

is_out_of_time=false
trap 'is_out_of_time=true; kill "$driver"' USR1
trap 'kill "$driver" 2>/dev/null || true; remove_private_folder' TERM
is_running() { kill -0 "$1" 2>/dev/null; }
while is_running "$driver" && is_running "$nodes"; do sleep 1 || true; done
if is_running "$driver"; then
    cat "$head_log" >&2 || true
    echo "Ray has ended on the job's nodes, so the sweep stops. Its trials are kept." >&2
    kill "$driver" 2>/dev/null || true
fi
while is_running "$driver"; do sleep 1 || true; done
status=0
wait "$driver" || status=$?

scancel --signal=TERM "$job" 2>/dev/null || true # to the nodes' step, and not this shell
wait "$nodes" || true
remove_private_folder # now, since a requeue kills this shell
if $is_out_of_time && ((status && ${SLURM_RESTART_COUNT:-0} < most_restarts)); then
    echo "The time limit is near, so the job goes back into the queue."
    scontrol requeue "$job"
fi
exit "$status"
