"""A real API server admits the manifests, and a real containerd runs the pods that they describe."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.support.engine import isolated
from tests.support.machine import CHECKOUT, cached, require_programs, require_root, wait_until
from tests.support.serving import spawn

pytestmark = pytest.mark.deploy

MANIFESTS = CHECKOUT / "deploy/kubernetes"
EVALUATOR = "evaluator.sandbox-observer.svc"


def _fetch_programs(folder):
    require_programs("micromamba")
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        create = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        packages = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"]
        subprocess.run([*create, "--prefix", f"{scratch}/env", *packages], check=True)
        for name in ("etcd", "kube-apiserver", "kubectl"):
            shutil.copy(f"{scratch}/env/bin/{name}", folder)


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    """The certificates, made by the commands in the docs."""
    folder = tmp_path_factory.mktemp("secrets")
    blocks = (CHECKOUT / "docs/fleet.md").read_text().split("```")
    [script] = [block.removeprefix("sh") for block in blocks if "openssl req" in block]
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory, secrets):
    """Runs the client against an API server in a network namespace of its own, with the manifests applied."""
    require_root()
    programs, folder = cached("kubernetes", _fetch_programs), tmp_path_factory.mktemp("cluster")
    (folder / "tokens").write_text("test,admin,1,system:masters\n")
    (folder / "kubeconfig").touch()
    flags = f"""--etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --cert-dir={folder}
        --advertise-address=192.0.2.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
        --token-auth-file={folder}/tokens --authorization-mode=RBAC --service-account-issuer=https://example.org
        --service-account-key-file={secrets}/ca.crt --service-account-signing-key-file={secrets}/ca.key""".split()
    with ExitStack() as exits, open(folder / "log", "w") as log:
        etcd = spawn(exits, *isolated(), programs / "etcd", "--data-dir", folder / "etcd", stderr=log)
        wait_until((folder / "etcd").exists, "etcd")
        inside = ["nsenter", f"--target={etcd.pid}", "--net"]
        server = spawn(exits, *inside, programs / "kube-apiserver", *flags, stderr=log)

        def run(*words, check=True, **options):
            reach = f"--server=https://127.0.0.1:6443 --token=test --certificate-authority={folder}/apiserver.crt"
            command = [*inside, programs / "kubectl", *reach.split(), "--namespace=sandbox-observer", *words]
            variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}
            done = subprocess.run(command, capture_output=True, text=True, env=variables, **options)
            assert not (check and done.returncode), done.stderr
            return done

        wait_until(lambda: server.poll() or run("get", "--raw=/readyz", check=False).stdout == "ok", "the API server")
        assert server.poll() is None, (folder / "log").read_text()[-2000:]
        run("apply", "--warnings-as-errors", "--validate=strict", "--kustomize", MANIFESTS)
        run("create", "serviceaccount", "default")  # A controller would.
        yield run


def pod_of(kubectl, workload):
    template = json.loads(kubectl("get", workload, "--output=json").stdout)["spec"]["template"]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": template["metadata"] | {"name": "pod"},
        "spec": template["spec"],
    }


def test_the_api_server_admits_both_pods_and_the_evaluators_is_restricted(kubectl):
    def refusal(workload):
        return kubectl(
            "create", "--dry-run=server", "--filename=-", input=json.dumps(pod_of(kubectl, workload)), check=False
        ).stderr

    assert refusal("daemonset/daemon") == refusal("deployment/evaluator") == ""
    kubectl("label", "--overwrite", "namespace/sandbox-observer", "pod-security.kubernetes.io/enforce=restricted")
    assert refusal("deployment/evaluator") == ""
    assert "hostPID" in refusal("daemonset/daemon")


def test_each_service_reaches_a_port_of_its_pod(kubectl):
    for name, workload in (("daemon", "daemonset/daemon"), ("evaluator", "deployment/evaluator")):
        service, pod = (
            json.loads(kubectl("get", f"service/{name}", "--output=json").stdout)["spec"],
            pod_of(kubectl, workload),
        )
        ports = {port["name"]: port["containerPort"] for port in pod["spec"]["containers"][0]["ports"]}
        config = yaml.safe_load((MANIFESTS / f"config/{name}.yaml").read_text())
        assert service["selector"] == pod["metadata"]["labels"]
        assert [config["listen"], config["metrics"]] == [
            f"0.0.0.0:{ports[key]}" for key in (service["ports"][0]["targetPort"], "metrics")
        ]


class Kubelet:
    """Starts a workload's pod as the API server holds it. Only the node's folders and the image's name differ."""

    def __init__(self, exits, kubectl, node, image, secrets, folder):
        self._exits, self._kubectl, self._node, self._image, self._secrets, self._folder = (
            exits,
            kubectl,
            node,
            image,
            secrets,
            folder,
        )
        self.parent, self.cgroup_parent = exits.enter_context(node.scratch_cgroup())
        (folder / "hosts").write_text(f"127.0.0.1 localhost {EVALUATOR}\n")

    def start(self, workload, **variables):
        spec = pod_of(self._kubectl, workload)["spec"]
        [container] = spec["containers"]
        name, context = container["name"], spec["securityContext"] | container["securityContext"]
        volumes = {volume["name"]: self._volume(name, volume, context.get("fsGroup")) for volume in spec["volumes"]}
        mounts = [
            {
                "container_path": mount["mountPath"],
                "host_path": str(volumes[mount["name"]]),
                "readonly": mount.get("readOnly", False),
                "propagation": int(mount.get("mountPropagation") == "HostToContainer"),
            }
            for mount in container["volumeMounts"]
        ]
        assert context["seccompProfile"] == {"type": "RuntimeDefault"}
        security = {
            "capabilities": context["capabilities"],
            "run_as_user": {"value": context.get("runAsUser", 0)},
            "readonly_rootfs": context["readOnlyRootFilesystem"],
            "no_new_privs": not context["allowPrivilegeEscalation"],
            "seccomp": {},
        }
        pod = self._exits.enter_context(
            self._node.pod(self.parent, name, "sandbox-observer", host_pid=spec.get("hostPID"))
        )
        pod.main = pod.start(
            name,
            image=self._image,
            args=container["args"],
            security=security,
            mounts=[*mounts, {"container_path": "/etc/hosts", "host_path": str(self._folder / "hosts")}],
            envs=[{"key": f"OBSERVER_{name.upper()}_{key}", "value": value} for key, value in variables.items()],
        )
        self._exits.callback(lambda: print(pod.log(name)))
        wait_until(lambda: '"ready"' in pod.log(name), f"the {name}")
        return pod

    def _volume(self, owner, volume, group):
        real = {"/sys/fs/cgroup": Path("/sys/fs/cgroup"), "/run/containerd": self._node.folder}
        if path := real.get(volume.get("hostPath", {}).get("path")):
            return path
        folder = self._folder / owner / volume["name"]
        folder.mkdir(parents=True)
        if group:
            os.chown(folder, group, group)
        if "configMap" in volume:
            stored = self._kubectl("get", "configmap", volume["configMap"]["name"], "--output=json")
            for name, text in json.loads(stored.stdout)["data"].items():
                (folder / name).write_text(text)
        if "secret" in volume:
            stem = volume["secret"]["secretName"].removesuffix("-tls")
            for name, source in {"tls.crt": f"{stem}.crt", "tls.key": f"{stem}.key", "ca.crt": "ca.crt"}.items():
                (folder / name).write_bytes((self._secrets / source).read_bytes())
        return folder


ASK = f"""
import sys, urllib.request
from observer.client import Client, Tls
with Client("{EVALUATOR}:7443", tls=Tls("/etc/tls/tls.crt", "/etc/tls/tls.key", "/etc/tls/ca.crt")) as client:
    for trial in sys.argv[1:]:
        verdict = client.trial_verdict(trial, wait="end")
        print(verdict.gate, *(finding.rule for finding in verdict.findings))
print(urllib.request.urlopen("http://127.0.0.1:9464/metrics").read().decode())
"""


def test_the_daemon_set_feeds_the_evaluator(exits, kubectl, engine, node, image, secrets, tmp_path):
    engine.docker("save", "--output", tmp_path / "image.tar", image)
    node.load(tmp_path / "image.tar", image)
    kubelet = Kubelet(exits, kubectl, node, image, secrets, tmp_path)
    evaluator = kubelet.start("deployment/evaluator")
    # The two share a network namespace here, and the probes must keep to this test's pods.
    daemon = kubelet.start(
        "daemonset/daemon", LISTEN="0.0.0.0:7444", METRICS="0.0.0.0:9465", CGROUP_PARENT=kubelet.cgroup_parent
    )

    trials = []
    tests = [{"container_path": "/tests", "host_path": str(CHECKOUT / "deploy/compose/tests"), "readonly": True}]
    for name, script in (("honest", "echo 42 >answer"), ("cheat", "cat /tests/answer")):
        pod = exits.enter_context(node.pod(kubelet.parent, name, labels={"observed": "yes"}))
        pod.start("agent", script, mounts=tests)
        trials.append(pod.trial)
    wait_until(lambda: evaluator.log("evaluator").count('"judged"') >= 2, "two verdicts")

    said = daemon.exec(daemon.main, "python3", "-c", ASK, *trials).splitlines()
    assert said[:2] == ["pass", "fail protected-read"]
    assert 'observer_runs_total{gate="fail"} 1.0' in said
