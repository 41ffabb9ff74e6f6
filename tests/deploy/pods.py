"""Plays the kubelet: runs a pod's containers with the arguments, variables, volumes, users and
capabilities of its manifest."""

import os
import re

from containers import Container, loopback_names

NODE = "node1"
SERVER_NAME = "tailrace.tailrace.svc"


class Pod:
    """`secrets` maps each name to its files' texts."""

    def __init__(self, host, image, manifest, secrets):
        self.host, self.image, self.secrets = host, image, secrets
        self.name = manifest["metadata"]["name"]
        self.spec = manifest["spec"].get("template", manifest)["spec"]
        self.security = self.spec["securityContext"]
        claims = [claim["metadata"] for claim in manifest["spec"].get("volumeClaimTemplates", [])]
        self.volumes = {volume["name"]: self.make_volume(volume)
                        for volume in self.spec["volumes"] + claims}
        self.containers = {}

    def make_volume(self, volume):
        if "hostPath" in volume:
            path = self.host.path / "node" / volume["hostPath"]["path"].lstrip("/")
            path.mkdir(0o755, parents=True, exist_ok=True)
            return path
        path = self.host.path / f"{self.name}-{volume['name']}"
        path.mkdir()
        os.chown(path, 0, self.security.get("fsGroup", 0))
        path.chmod(0o2777 if "emptyDir" in volume else 0o2775)
        if "secret" in volume:
            self.project_secret(volume["secret"], path)
        return path

    def project_secret(self, secret, path):
        assert secret["secretName"] in self.secrets or secret["optional"]
        for name, text in self.secrets.get(secret["secretName"], {}).items():
            (path / name).write_text(text)
            (path / name).chmod(secret["defaultMode"])

    def update_secrets(self, secrets):
        self.secrets = secrets
        for volume in self.spec["volumes"]:
            if "secret" in volume:
                self.project_secret(volume["secret"], self.volumes[volume["name"]])

    def environment(self, container):
        fields = {"metadata.name": self.name, "metadata.namespace": "shop", "spec.nodeName": NODE}
        env = {}
        for entry in container.get("env", []):
            if "value" in entry:
                env[entry["name"]] = re.sub(r"\$\((\w+)\)", lambda m: env[m[1]], entry["value"])
            else:
                env[entry["name"]] = fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
        return env

    def start_container(self, container):
        capabilities = container["securityContext"]["capabilities"]
        assert capabilities["drop"] == ["ALL"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        volumes, read_only = {}, loopback_names(self.host, SERVER_NAME)
        for mount in container["volumeMounts"]:
            chosen = read_only if mount.get("readOnly") else volumes
            chosen[mount["mountPath"]] = self.volumes[mount["name"]]
        started = self.containers[container["name"]] = Container(
            self.host, self.image, container.get("args"), container.get("command"),
            self.environment(container), volumes, read_only,
            user="{runAsUser}:{runAsGroup}".format(**self.security),
            groups=[self.security["fsGroup"]] if "fsGroup" in self.security else [],
            capabilities=capabilities.get("add", []))
        return started

    def start(self):
        for container in self.spec.get("initContainers", []):
            started = self.start_container(container)
            assert container.get("restartPolicy") == "Always" or started.wait() == 0
        for container in self.spec["containers"]:
            self.start_container(container)
        return self

    def probes_pass(self):
        [container] = self.spec["containers"]
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        probes = [value["httpGet"] for key, value in container.items() if key.endswith("Probe")]
        urls = [f"{probe.get('scheme', 'HTTP')}://{self.host.address}:{ports[probe['port']]}"
                + probe["path"] for probe in probes]
        return {self.host.fetch(url, "--insecure") for url in urls} == {200}

    def stop(self):
        """Sidecars last. Each container must end by itself, and well."""
        for container in reversed(self.containers.values()):
            assert container.process.poll() == 0 or container.stop() == 0, container.log()
