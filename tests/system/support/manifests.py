"""Reads Kubernetes' manifests."""

import json
import os
import shutil

from manual import block
from monitoring import DEPLOY, run_tool


def pods_of(folder):
    """The pod of each workload that `kubectl kustomize` gives."""
    text = run_tool("kubectl", "kustomize", folder)
    as_json = ("patch", "--local", "--filename=-", "--type=json", "--patch=[]", "--output=json")
    text = run_tool("kubectl", *as_json, input=text, env={"KUBECONFIG": os.devnull})
    objects = json.loads("[" + text.replace("\n}\n{", "\n},{") + "]")
    return {
        (each["kind"], each["metadata"]["name"]): each["spec"]["template"]["spec"]
        for each in objects
        if "template" in each["spec"]
    }


def manuals_overlay(folder, base):
    """Writes the overlay of docs/deploy.md, on deploy/BASE, and returns its folder."""
    shutil.copytree(DEPLOY, folder / "deploy")
    text = block("docs/deploy.md", "yaml", "# mine/kustomization.yaml")
    (folder / "mine").mkdir()
    (folder / "mine/kustomization.yaml").write_text(text.replace("/kubernetes]", f"/{base}]"))
    return folder / "mine"
