"""Submit and watch eligo's training jobs, and run the policies that they make.

>>> client = eligo.Client()
>>> job = client.wait(client.submit("cartpole.yaml"))
>>> policy = eligo.Policy(client.download(job, "run") / "policy.safetensors")
>>> action = policy(observation)
"""

from eligo._channel import Error
from eligo._client import Client
from eligo._policy import Policy
from eligo._records import Evaluation, Event, Job, Platform, Progress, Recovery, Worker

__all__ = [
    "Client",
    "Error",
    "Evaluation",
    "Event",
    "Job",
    "Platform",
    "Policy",
    "Progress",
    "Recovery",
    "Worker",
]
