"""What can be checked without AWS, Kubernetes or a Docker daemon."""

import json
import os
import re
import shlex
import shutil
import subprocess
import warnings
from pathlib import Path

import jsonschema
import pytest
import ray
import typer
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from ray.autoscaler.tags import TAG_RAY_CLUSTER_NAME
from ruamel.yaml import YAML

from cadsearch import __version__
from cadsearch.cli.main import app
from tests.cluster.compose_file import SERVICES, words_of

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
NO_USAGE_REPORT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}
launchers = pytest.mark.parametrize("name", ["on-premises.yaml", "aws.yaml"])


def read(name):
    return YAML(typ="safe").load(DEPLOY / name)


def ray_start_flags(words):
    """As Ray's own parser reads them."""
    with warnings.catch_warnings(action="ignore"):
        from ray.scripts.scripts import start

    return start.make_context("start", words[words.index("start") + 1 :]).params


def instructions(kind):
    return [shlex.split(rest) for rest in re.findall(rf"^{kind} (.*)", DOCKERFILE, re.MULTILINE)]


@launchers
def test_a_launcher_fits_rays_schema(name):
    schema = Path(ray.__file__).parent / "autoscaler/ray-schema.json"
    jsonschema.validate(read(name), json.loads(schema.read_text()))


@launchers
def test_a_launcher_starts_private_nodes(name):
    launcher = read(name)
    assert launcher["auth_mode"] == "token"
    for kind in ("head", "worker"):
        words = shlex.split(launcher[f"{kind}_start_ray_commands"][-1])
        assert {"=".join(setting) for setting in NO_USAGE_REPORT.items()} <= set(words)
        assert ray_start_flags(words)["dashboard_host"] in ("127.0.0.1", "localhost", None)


@launchers
def test_a_launcher_ships_the_wheel_and_nothing_that_could_be_data(name):
    shipped = set(read(name)["file_mounts"].values())
    assert shipped == {"./dist", "./constraints.txt", "./deploy/install.sh"}


def test_aws_workers_are_spot_start_at_none_and_sit_in_the_users_security_group():
    launcher = read("aws.yaml")
    kinds = launcher["available_node_types"]
    for kind in kinds.values():
        assert kind["node_config"]["SecurityGroupIds"]  # or Ray opens SSH to the world
        assert kind["node_config"]["BlockDeviceMappings"][0]["Ebs"]["Encrypted"]
    assert "InstanceMarketOptions" not in kinds.pop(launcher["head_node_type"])["node_config"]
    for kind in kinds.values():
        assert kind["min_workers"] == 0
        assert kind["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}


def test_the_aws_head_alone_has_a_role_and_can_change_only_its_clusters_instances():
    launcher, resources = read("aws.yaml"), read("aws-iam.yaml")["Resources"]
    profile = {"Name": resources["HeadProfile"]["Properties"]["InstanceProfileName"]}
    for name, kind in launcher["available_node_types"].items():
        wanted = profile if name == launcher["head_node_type"] else None
        assert kind["node_config"].get("IamInstanceProfile") == wanted
    assert resources["HeadRole"]["Properties"]["ManagedPolicyArns"] == [{"Ref": "NodesPolicy"}]
    ours = [
        {f"aws:{tag}/{TAG_RAY_CLUSTER_NAME}": launcher["cluster_name"]}
        for tag in ("RequestTag", "ResourceTag")
    ]
    for statement in resources["NodesPolicy"]["Properties"]["PolicyDocument"]["Statement"]:
        assert all(re.fullmatch(r"ec2:\w+", action) for action in statement["Action"])
        if statement["Resource"] == ["*"]:
            assert all(action.startswith("ec2:Describe") for action in statement["Action"])
        elif ":instance/" in str(statement["Resource"]):
            condition = statement["Condition"]["StringEquals"]
            assert condition in [*ours, {"ec2:CreateAction": "RunInstances"}]


def test_rays_autoscaler_understands_the_rayjob():
    cluster = read("rayjob.yaml")["spec"]["rayClusterSpec"]
    named = {"metadata": {"name": "cadsearch", "namespace": "default"}, "spec": cluster}
    kinds = _derive_autoscaling_config_from_ray_cr(named)["available_node_types"]
    assert kinds["headgroup"]["resources"].get("CPU", 0) == 0
    assert (kinds["cpu"]["resources"]["CPU"], kinds["cpu"]["max_workers"]) == (4, 8)


def test_the_rayjob_is_private_unprivileged_and_current():
    cluster = read("rayjob.yaml")["spec"]["rayClusterSpec"]
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["autoscalerOptions"]["version"] == "v2"
    assert cluster["headGroupSpec"]["serviceType"] == "ClusterIP"
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
    groups = (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])
    submitter = read("rayjob.yaml")["spec"]["submitterPodTemplate"]
    for pod in (each["spec"] for each in (submitter, *(group["template"] for group in groups))):
        [container] = pod["containers"]
        assert pod["securityContext"]["runAsNonRoot"]
        assert not container["securityContext"]["allowPrivilegeEscalation"]
        assert container["image"].endswith(f":{__version__}")
        assert {each["name"]: each["value"] for each in container["env"]} == NO_USAGE_REPORT


def test_the_rayjob_runs_a_command_that_cadsearch_accepts():
    _, name, *words = shlex.split(read("rayjob.yaml")["spec"]["entrypoint"])
    command = typer.main.get_command(app).commands[name]
    assert command.make_context(name, words).params["address"] == "auto"


def test_the_image_is_not_root_and_keeps_ray_quiet():
    assert instructions("USER")[-1] == ["1000"]
    [settings] = instructions("ENV")
    wanted = {**NO_USAGE_REPORT, "RAY_AUTH_MODE": "token"}
    assert wanted.items() <= dict(setting.split("=", 1) for setting in settings).items()
    assert ">/home/ray/ray_bootstrap_config.yaml" in DOCKERFILE


def test_the_image_is_built_from_the_source_and_sees_nothing_else():
    copied = {
        source
        for *sources, _ in instructions("COPY")
        if not sources[0].startswith("--from")
        for source in sources
    }
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if line[0] != "#"]
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} == copied
    assert all((ROOT / source).exists() for source in copied)
    assert [words[-1] for words in instructions("RUN") if "pip" in words[0]] == [".[$EXTRAS]"]


def test_compose_publishes_to_this_machine_alone_and_has_no_default_token():
    assert SERVICES["head"]["ports"] == ["127.0.0.1:8265:8265"]
    assert "ports" not in SERVICES["worker"]
    for service in SERVICES.values():
        assert NO_USAGE_REPORT.items() <= service["environment"].items()
        assert service["environment"]["RAY_AUTH_TOKEN"].startswith("${RAY_AUTH_TOKEN:?")


@pytest.mark.parametrize("service", SERVICES)
def test_a_container_stays_up_and_its_object_store_fits_its_shared_memory(service):
    flags = ray_start_flags(words_of(service))
    assert flags["block"]
    assert flags["object_store_memory"] < int(SERVICES[service]["shm_size"].rstrip("gb")) * 2**30


def compose_client():
    for client in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(client[0]):
            asked = subprocess.run([*client, "version"], capture_output=True)
            if asked.returncode == 0:
                return client
    return pytest.skip("Docker Compose is not installed")


def compose_config(checkout, folder_with_passwords):
    """Compose's reading of a copy of the files, with the passwords in that folder's .env."""
    for name in ("deploy", "tracking"):
        shutil.copytree(ROOT / name, checkout / name, ignore=shutil.ignore_patterns(".env"))
    passwords = "MLFLOW_AUTH_ADMIN_PASSWORD=a-test-secret\nPOSTGRES_PASSWORD=another\n"
    (checkout / folder_with_passwords / ".env").write_text(passwords)
    inherited = {name: os.environ[name] for name in ("PATH", "HOME")}
    return subprocess.run(
        [*compose_client(), "--file", "deploy/compose.yaml", "config", "--format", "json"],
        cwd=checkout,
        env=inherited | {"RAY_AUTH_TOKEN": "a-test-token", "DATA": str(checkout)},
        capture_output=True,
        text=True,
    )


def test_compose_accepts_the_file_and_keeps_workers_from_the_data_and_the_store(tmp_path):
    services = json.loads(compose_config(tmp_path, "deploy").stdout)["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 2
    assert "volumes" not in services["worker"]
    assert not services["worker"]["networks"].keys() & services["mlflow"]["networks"].keys()
    assert services["head"]["environment"]["MLFLOW_TRACKING_PASSWORD"] == "a-test-secret"
    assert services["mlflow"]["environment"]["MLFLOW_AUTH_ADMIN_PASSWORD"] == "a-test-secret"


def test_compose_refuses_a_password_that_only_the_included_file_would_see(tmp_path):
    refused = compose_config(tmp_path, "tracking")
    assert refused.returncode != 0
    assert "set it in deploy/.env" in refused.stderr
