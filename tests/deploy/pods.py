"""Plays the kubelet: runs a pod's containers with the arguments, variables, volumes, users and
capabilities of its manifest."""

import os
import re

from containers import Container, names_file, stand_in

NODE = "node1"
SERVER_NAME = "tailrace.tailrace.svc"


def expand(text, env):
    return re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], text)


class Pod:
    """`secrets` maps each name to its files' texts, for ConfigMaps too. `addresses` are what DNS
    has."""

    def __init__(self, host, image, manifest, secrets, name=None, addresses=None):
        self.host, self.image, self.secrets = host, image, secrets
        self.name = name or manifest["metadata"]["name"]
        self.addresses = addresses or {SERVER_NAME: "127.0.0.1"}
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
        if "configMap" in volume:
            self.project_secret({"secretName": volume["configMap"]["name"], "defaultMode": 0o644},
                                path)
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
        for source in container.get("envFrom", []):
            env.update(self.secrets[source["secretRef"]["name"]])
        for entry in container.get("env", []):
            if "value" in entry:
                env[entry["name"]] = expand(entry["value"], env)
            else:
                env[entry["name"]] = fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
        return env

    def start_container(self, container):
        capabilities = container["securityContext"]["capabilities"]
        assert capabilities["drop"] == ["ALL"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        env, programs = stand_in(container["image"])
        env.update(self.environment(container))
        arguments = container.get("args") and [expand(word, env) for word in container["args"]]
        volumes, read_only = {}, {**programs, **names_file(self.host, self.addresses)}
        for mount in container["volumeMounts"]:
            chosen = read_only if mount.get("readOnly") else volumes
            chosen[mount["mountPath"]] = self.volumes[mount["name"]]
        started = self.containers[container["name"]] = Container(
            self.host, self.image, arguments, container.get("command"), env, volumes, read_only,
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
