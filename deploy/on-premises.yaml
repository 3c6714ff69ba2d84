# A Ray cluster on your own hosts, over SSH. See docs/clusters.md.
#
#   pip wheel --no-deps --wheel-dir dist .
#   ray up deploy/on-premises.yaml --disable-usage-stats
#
# Use an account that runs no other Ray: `ray stop` ends every Ray process that it can.
cluster_name: cadsearch
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.10  # yours
  worker_ips: [192.0.2.11, 192.0.2.12]  # yours

auth:
  ssh_user: cadsearch  # yours
  ssh_private_key: ~/.ssh/cadsearch  # copied to the head, so make one for this cluster alone

file_mounts:
  ~/cadsearch-node/dist: ./dist
  ~/cadsearch-node/constraints.txt: ./constraints.txt
  ~/cadsearch-node/install.sh: ./deploy/install.sh

setup_commands:
  - bash ~/cadsearch-node/install.sh cluster  # or cluster,rbm

# - Ray posts one usage report even when told not to, hence the dead address. It asks no cloud
#   metadata service, because the launcher leaves ~/ray_bootstrap_config.yaml on the head.
# - Ray's newer autoscaler mistakes this head for a worker, and leaves one host unstarted.
# - Each node uses the address at which SSH reached it, and makes its TLS certificate for that.
head_start_ray_commands:
  - ray stop
  - &certify >-
    python -m cadsearch.search.on_ray.tls ~/cadsearch-node/tls
    "$(echo $SSH_CONNECTION | cut -d ' ' -f 3)"
  - >-
    . ~/cadsearch-node/tls/settings &&
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
    RAY_enable_autoscaler_v2=0
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1
    --node-ip-address="$(echo $SSH_CONNECTION | cut -d ' ' -f 3)"
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - *certify
  - >-
    . ~/cadsearch-node/tls/settings &&
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
    ray start --address="$RAY_HEAD_IP:6379"
    --node-ip-address="$(echo $SSH_CONNECTION | cut -d ' ' -f 3)"
