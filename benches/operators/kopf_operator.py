"""The same operator on kopf. It only creates: it repairs nothing and follows no edit."""

import asyncio
import base64
import json
import os
import ssl
from pathlib import Path
from typing import Any

import aiohttp
import kopf


@kopf.on.login()
def login(**context: Any) -> kopf.ConnectionInfo | None:
    return kopf.login_with_kubeconfig(**context)


@kopf.on.startup()
async def start(settings: kopf.OperatorSettings, memo: Any, **_: Any) -> None:
    settings.posting.enabled = False
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_bytes())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
    memo.slots = asyncio.Semaphore(int(os.environ["CONCURRENCY"]))
    memo.session = aiohttp.ClientSession(
        cluster["server"],
        headers={"Authorization": f"Bearer {user['token']}"},
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cadata=authority)),
        raise_for_status=True,
    )


@kopf.on.create("bench.example.com", "v1", "apps")
async def create(name: str | None, spec: kopf.Spec, patch: kopf.Patch, memo: Any, **_: Any) -> None:
    labels = {"app": name}
    pod = {"serviceAccountName": name, "containers": [{"name": "app", "image": spec["image"]}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    workload = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
    children: list[tuple[str, str, dict[str, Any]]] = [
        ("api/v1", "configmaps", {"data": {"message": spec["message"]}}),
        ("api/v1", "serviceaccounts", {}),
        ("apis/apps/v1", "deployments", {"spec": workload}),
    ]
    async with memo.slots:
        for root, resource, child in children:
            child["metadata"] = {"name": name}
            kopf.append_owner_reference(child)
            async with memo.session.post(f"/{root}/namespaces/default/{resource}", json=child) as answer:
                await answer.read()
    patch.status["readyReplicas"] = 0
