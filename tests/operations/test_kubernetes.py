import os
import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import psycopg
import pytest
import yaml

from db.ledger import STAGES
from pipeline.settings import Settings

FOLDER = Path(__file__).parents[2] / "deploy" / "kubernetes"
KUSTOMIZATION = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())
RESOURCES = [each for name in KUSTOMIZATION["resources"] for each in yaml.safe_load_all((FOLDER / name).read_text())]


def of_kind(kind, resources=RESOURCES):
    return {each["metadata"]["name"]: each for each in resources if each["kind"] == kind}


def validate(resource):
    kubernetes_validate.validate(resource, kubernetes_validate.utils.latest_version(), strict=True)


def test_the_deployments_and_their_shared_pod_fit_the_schema():
    shared = yaml.safe_load((FOLDER / "pod.yaml").read_text())
    shared["spec"]["selector"] = {}
    for deployment in [shared, *of_kind("Deployment").values()]:
        validate(deployment)
    grace = shared["spec"]["template"]["spec"]["terminationGracePeriodSeconds"]
    assert grace > Settings.model_fields["llm_timeout_seconds"].default


def test_each_pool_scales_on_the_backlog_of_its_own_queue(system, stepper, hyoban):
    assert hyoban("grant", "keda", env=system.env | {"HYOBAN_READER_PASSWORD": "scaler"}).status == 0
    stepper().accept(*({"id": number, "text": "良い"} for number in range(6)))
    system.sql(
        "UPDATE hyoban_data.work SET stage = ('{llm,encoder,encoder,profile,profile,profile}'::text[])[message_pk]"
    )
    waiting = {"llm": 1, "encoder": 2, "profile": 3}
    queues = set()
    for scaler in of_kind("ScaledObject").values():
        deployment = of_kind("Deployment")[scaler["spec"]["scaleTargetRef"]["name"]]
        queue = deployment["spec"]["template"]["spec"]["containers"][0]["args"][-1]
        (trigger,) = scaler["spec"]["triggers"]
        with psycopg.connect(system.env["HYOBAN_DATABASE_URL"], user="keda", password="scaler") as reader:
            assert reader.execute(trigger["metadata"]["query"]).fetchall() == [(waiting[queue],)]
        assert trigger["authenticationRef"]["name"] in of_kind("TriggerAuthentication")
        assert "replicas" not in deployment["spec"]
        queues.add(queue)
    assert queues == set(STAGES)


@pytest.mark.skipif(not shutil.which("kubectl"), reason="kubectl is not installed")
def test_kustomize_builds_whole_pods(tmp_path, closed_port):
    # Some builds of kubectl ask the present cluster for its version first. This keeps them from a real one.
    nowhere = {
        "clusters": [{"name": "none", "cluster": {"server": f"http://127.0.0.1:{closed_port}"}}],
        "contexts": [{"name": "none", "context": {"cluster": "none"}}],
        "current-context": "none",
    }
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(nowhere))
    env = os.environ | {"KUBECONFIG": str(tmp_path / "kubeconfig")}
    built = list(yaml.safe_load_all(subprocess.check_output(["kubectl", "kustomize", FOLDER], env=env)))
    deployments = of_kind("Deployment", built)
    assert deployments.keys() == {"intake", *STAGES, "encoder-gpu"}
    for name, deployment in deployments.items():
        validate(deployment)
        pod = deployment["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        assert container["image"] == f"hyoban:{KUSTOMIZATION['images'][0]['newTag']}"
        assert container["livenessProbe"]["httpGet"]["path"] == "/health"
        assert container["envFrom"][0]["configMapRef"]["name"] in of_kind("ConfigMap", built)
        assert pod["securityContext"]["runAsNonRoot"]
        on_gpu = name == "encoder-gpu"
        assert ({"name": "HYOBAN_DEVICE", "value": "cuda"} in container["env"]) == on_gpu
        assert ("nvidia.com/gpu" in container["resources"].get("limits", {})) == on_gpu
