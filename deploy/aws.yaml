# A Ray cluster on AWS: one head, and spot workers that come and go with the trials.
# Create aws-iam.yaml's stack, and fill in the four ids that end in "yours". See docs/clusters.md.
#
#   pip wheel --no-deps --wheel-dir dist .
#   ray up deploy/aws.yaml --disable-usage-stats
cluster_name: cadsearch
auth_mode: token
max_workers: 12
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  use_internal_ips: true  # run `ray up` from inside the network, or over a VPN
  cache_stopped_nodes: false  # no disk outlives its node

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it drives the sweep and runs no trial
    node_config:
      <<: &every_node
        ImageId: ami-yours  # Ubuntu 24.04
        SubnetIds: [subnet-yours]  # private, with a NAT gateway for installs
        # All traffic from the group itself, and SSH from you. Without a group, Ray would make
        # one that opens SSH to the world.
        SecurityGroupIds: [sg-yours]
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 100, VolumeType: gp3, Encrypted: true}
      InstanceType: m6i.xlarge
      # From aws-iam.yaml. Without a profile, Ray would make one with full access to EC2 and S3.
      IamInstanceProfile: {Name: cadsearch-head}

  cpu:
    min_workers: 0
    max_workers: 10
    resources: {}  # Ray looks up the instance type's
    node_config:
      <<: *every_node
      InstanceType: m6i.2xlarge
      InstanceMarketOptions: {MarketType: spot}

  gpu:
    min_workers: 0
    max_workers: 0  # raise this for --gpus-per-trial, and add the rbm extra below
    resources: {}
    node_config:
      <<: *every_node
      ImageId: ami-gpu-yours  # Ubuntu 24.04 with NVIDIA's driver
      InstanceType: g5.xlarge
      InstanceMarketOptions: {MarketType: spot}

file_mounts:
  ~/cadsearch-node/dist: ./dist
  ~/cadsearch-node/constraints.txt: ./constraints.txt
  ~/cadsearch-node/install.sh: ./deploy/install.sh

setup_commands:
  - cloud-init status --wait || true  # it holds apt's lock during the first boot
  - sudo apt-get update -qq
  - sudo DEBIAN_FRONTEND=noninteractive apt-get install -qq build-essential python3-dev python3-venv
  - bash ~/cadsearch-node/install.sh cluster  # or cluster,rbm

head_setup_commands:
  - ~/cadsearch-node/venv/bin/pip install --quiet boto3  # the autoscaler starts workers with it

# Ray posts one usage report even when told not to, hence the dead address. It does not probe
# for its cloud, because the launcher leaves ~/ray_bootstrap_config.yaml on the head.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536;
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
    ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536;
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
    ray start --address="$RAY_HEAD_IP:6379"
