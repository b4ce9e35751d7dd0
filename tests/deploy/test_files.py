"""The deployment files name only what the service has."""

import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from packaging.requirements import Requirement

from sigmakin_service import Settings, create_app

ROOT = Path(__file__).parents[2]
DOCKER = ROOT / "docker"


def names(pattern, *globs):
    paths = [path for glob in globs for path in DOCKER.glob(glob) if path.is_file()]
    found = {name for path in paths for name in re.findall(pattern, path.read_text())}
    assert found
    return found


@pytest.fixture(scope="module")
def service():
    with TestClient(create_app(Settings(backend="cpu"))) as client:
        yield client


def test_dashboard_alerts_and_autoscaler_use_exported_metrics(service):
    exported = set()
    for name, kind in re.findall(r"# TYPE (\w+) (\w+)", service.get("/metrics").text):
        exported.add(f"{name}_bucket" if kind == "histogram" else name)
    used = names(r"\bsigmakin_\w+", "grafana/dashboards/*", "prometheus/alerts*", "kubernetes/**/*")
    assert used <= exported


def test_queries_leave_out_probes_and_scrapes_by_their_real_names(service):
    for path in ("/healthz", "/readyz", "/metrics", "/metrics"):
        metrics = service.get(path).text
    routes = set(re.findall(r'route="(\w+)"', metrics))
    assert len(routes) == 3
    for pattern in names(r'route!~\\?"([^"\\]+)', "grafana/dashboards/*", "prometheus/alerts.yml"):
        assert all(re.fullmatch(pattern, route) for route in routes)


def test_variables_are_settings_of_the_service():
    settings = {name.upper() for name in Settings.model_fields} | {"CACHE_DIR"}
    assert names(r"SIGMAKIN_(\w+)", "Dockerfile", "kubernetes/*", "ray/*") <= settings


def test_dashboard_panels_have_their_own_id_and_place():
    panels = json.loads((DOCKER / "grafana/dashboards/sigmakin.json").read_text())["panels"]
    places = {(panel["gridPos"]["x"], panel["gridPos"]["y"]) for panel in panels}
    assert len({panel["id"] for panel in panels}) == len(places) == len(panels)


@pytest.mark.parametrize("flavour", ["cpu", "cuda12", "cuda13"])
def test_images_pin_every_dependency(flavour):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lock = DOCKER / "requirements" / f"{flavour}.txt"
    pins = dict(re.findall(r"(?m)^([\w-]+)==(\S+)", lock.read_text()))
    for text in project["dependencies"] + project["optional-dependencies"].get(flavour, []):
        wanted = Requirement(text)
        assert wanted.name in pins and pins[wanted.name] in wanted.specifier, (
            f"{text} is not pinned; run the command at the top of {lock}"
        )


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool, from Prometheus")
def test_promtool_accepts_the_metrics_and_the_alerts(service):
    for command, text in (
        (["check", "metrics"], service.get("/metrics").text),
        (["test", "rules", DOCKER / "prometheus/alerts.test.yml"], ""),
    ):
        result = subprocess.run(["promtool", *command], input=text, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
