"""The chart and the operator example, against a real API server; and the chart's containers as local processes."""

import base64
import json
import os
import re
import secrets
import subprocess
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
import yaml
from distributed import Security

import coreg_dask as cd
from tests.service.harness import (
    PATIENCE,
    WITH_LOCI,
    Processes,
    as_flags,
    files,
    free_port,
    is_listening,
    require,
    said,
    until,
)

pytestmark = pytest.mark.slow

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "helm/coreg-dask"
FULL = {
    "storage": {"existingClaim": "data", "s3Secret": "s3"},
    "networkPolicy": {"clients": [{"podSelector": {"matchLabels": {"app": "notebook"}}}]},
    "analysis": {"args": ["/data/study.zarr", "-o", "/data/results", "--seed", 10_000_000]},
}


def call(*command, text=None):
    done = subprocess.run([*map(str, command)], input=text, capture_output=True, text=True, timeout=PATIENCE)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def render(values):
    require("helm")
    text = call("helm", "template", "one", CHART, "-f", "-", text=json.dumps(values))
    return [each for each in yaml.safe_load_all(text) if each]


def pods(objects):
    specs = [each["spec"]["template"]["spec"] for each in objects if each["kind"] in ("Deployment", "Job")]
    return {spec["containers"][0]["name"]: spec for spec in specs}


class Api:
    def __init__(self, config):
        self.config = config

    def kubectl(self, *arguments, text=None, strict=True):
        places = "--kubeconfig", self.config, "--cache-dir", self.config.parent / "cache"
        return call("kubectl", *places, f"--warnings-as-errors={strict}", *arguments, text=text)

    def admit(self, objects):
        return self.kubectl("create", "--dry-run=server", "-f", "-", text=yaml.safe_dump_all(objects)).splitlines()

    def admit_pods(self, specs):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}}
        return self.admit([pod | {"spec": spec} for spec in specs])

    def is_ready(self):
        try:
            return self.kubectl("get", "--raw=/readyz") == "ok"
        except RuntimeError:
            return False


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """An API server, and a namespace that enforces the restricted Pod Security level."""
    require("etcd", "kube-apiserver", "kubectl", "helm")
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    (folder / "accounts.key").write_text(Security.temporary().tls_client_key)
    with Processes(folder) as processes:
        etcd = f"http://127.0.0.1:{(port := free_port())}"
        urls = (
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            "--listen-peer-urls=http://127.0.0.1:0",
        )
        processes.serve(port, "etcd", "--data-dir=etcd", *urls, cwd=folder)
        server = f"https://127.0.0.1:{(port := free_port())}"
        flags = (
            f"--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} "
            "--endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens.csv --authorization-mode=RBAC "
            f"--service-account-issuer={server} --service-account-key-file=accounts.key "
            "--service-account-signing-key-file=accounts.key --service-cluster-ip-range=10.0.0.0/24"
        )
        processes.serve(port, "kube-apiserver", *flags.split(), cwd=folder)
        config = {
            "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": "apiserver.crt"}}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin", "namespace": "coreg"}}],
            "current-context": "test",
        }
        (folder / "config").write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **config}))
        api = Api(folder / "config")
        until(api.is_ready)
        api.kubectl("create", "namespace", "coreg")
        levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        api.kubectl("label", "namespace", "coreg", *levels)
        api.kubectl("create", "serviceaccount", "default")
        yield api


@pytest.mark.parametrize("values", [{}, FULL], ids=["default", "full"])
def test_the_chart_is_admitted(values, api):
    objects = render(values)
    assert len(api.admit(objects)) == len(objects)
    assert len(api.admit_pods(pods(objects).values())) == (3 if values else 2)


def test_the_server_would_refuse_a_lax_chart(api):
    objects = render({})
    del pods(objects)["worker"]["containers"][0]["securityContext"]["capabilities"]
    with pytest.raises(RuntimeError, match="PodSecurity"):
        api.admit(objects)


def test_an_upgrade_keeps_the_certificate_and_the_job(api):
    def upgrade(values):
        command = "helm", "--kubeconfig", api.config, "upgrade", "--install", "kept", CHART, "-f", "-"
        call(*command, text=json.dumps(values))
        queries = {
            "secret/coreg-kept-tls": ".data",
            "jobs": ".items[*].metadata.uid",
            "deploy/coreg-kept-worker": ".spec.replicas",
        }
        return [api.kubectl("get", name, "-o", f"jsonpath={{{path}}}") for name, path in queries.items()]

    certificate, job, _ = upgrade(FULL)
    assert "tls.key" in certificate
    assert upgrade(FULL | {"worker": {"replicas": 7}}) == [certificate, job, "7"]
    assert upgrade(FULL | {"analysis": {"args": ["other"]}})[1] not in (job, "")


def test_the_operator_example_is_admitted(api):
    if "COREG_TEST_OPERATOR" not in os.environ:
        pytest.skip("COREG_TEST_OPERATOR does not name a folder in which dask-kubernetes is installed")
    (definition,) = Path(os.environ["COREG_TEST_OPERATOR"]).rglob("crds/daskcluster.yaml")
    api.kubectl("apply", "--server-side", "-f", definition, strict=False)  # The operator's own file draws a warning.
    until(lambda: "daskclusters" in api.kubectl("api-resources"))
    example = DEPLOY / "operator/cluster.yaml"
    assert len(api.kubectl("create", "--dry-run=server", "-f", example).splitlines()) == 2
    spec = next(yaml.safe_load_all(example.read_text()))["spec"]  # Pod Security does not look inside a DaskCluster.
    assert len(api.admit_pods([spec["scheduler"]["spec"], spec["worker"]["spec"]])) == 2


def test_the_chart_is_closed_by_default():
    objects = render(FULL | {"networkPolicy": {}})
    kinds = {each["kind"]: each for each in objects}
    assert kinds.keys() == {"Deployment", "Job", "NetworkPolicy", "Secret", "Service"}
    assert kinds["Service"]["spec"]["type"] == "ClusterIP"
    policy = kinds["NetworkPolicy"]["spec"]
    assert policy["ingress"] == [{"from": [{"podSelector": policy["podSelector"]}]}]
    for name, pod in pods(objects).items():
        (container,) = pod["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["limits"].keys() == {"cpu", "memory"}
        assert container["image"].endswith(f":{cd.__version__}")
        assert ("envFrom" in container) == (name != "scheduler")
    assert pods(objects)["analysis"]["containers"][0]["args"][-1] == "10000000"


def test_an_analysis_needs_storage():
    with pytest.raises(RuntimeError, match=r"Set storage\.existingClaim or storage\.s3Secret"):
        render({"analysis": FULL["analysis"]})


def test_the_charts_containers_complete_an_analysis(study, with_loci, processes, tmp_path):
    port, *health = free_port(), free_port(), free_port()
    output = tmp_path / "costs $(POD_IP) $$5"
    arguments = [study, "-o", str(output), "--quiet", *as_flags(WITH_LOCI)]
    objects = render(
        {
            "storage": {"existingClaim": "data"},
            "scheduler": {"host": "127.0.0.1", "port": port, "healthPort": health[0]},
            "worker": {"healthPort": health[1]},
            "analysis": {"args": arguments},
        }
    )
    named = {each["kind"]: each for each in objects}
    for name, content in named["Secret"]["data"].items():
        (tmp_path / name).write_bytes(base64.b64decode(content))

    def start(name):
        """Do what the kubelet and the cluster's DNS would: mount, resolve, and expand variables."""
        (container,) = pods(objects)[name]["containers"]
        mount = next(each["mountPath"] for each in container["volumeMounts"] if each["name"] == "tls")
        given = {"POD_IP": "127.0.0.1", "MEMORY_LIMIT": str(4 * 2**30)}
        env = {each["name"]: (each.get("value") or given[each["name"]]) for each in container["env"]}
        env = {name: value.replace(mount, str(tmp_path)) for name, value in env.items()}
        words = [re.sub(r"\$\$|\$\((\w+)\)", lambda found: env.get(found[1], "$"), word) for word in container["args"]]
        service = f"//{named['Service']['metadata']['name']}:"
        return processes.start(*(word.replace(service, "//127.0.0.1:") for word in words), env=env)

    start("scheduler"), start("worker")
    until(lambda: all(map(is_listening, (port, *health))))
    said(start("analysis"))
    assert files(output) == with_loci
    for each in health:
        with urlopen(f"http://127.0.0.1:{each}/health") as answer:
            assert answer.read() == b"ok"
        with pytest.raises(HTTPError, match="404"):
            urlopen(f"http://127.0.0.1:{each}/json/identity.json")
    env = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    stranger = processes.run(study, tmp_path / "out", f"--scheduler=tcp://127.0.0.1:{port}", env=env)
    assert "Cannot connect" in said(stranger, 1)
