"""A policy as `eligo export` writes it and ONNX Runtime runs it."""

import numpy as np
import onnx
import onnxruntime


class Exported:
    def __init__(self, eligo, policy, *flags):
        path = policy.with_suffix(".onnx")
        eligo.run("export", policy, "--onnx", path, *flags)
        onnx.checker.check_model(path, full_check=True)
        names = [node.name for node in onnx.load(path).graph.node]
        assert len(set(names) - {""}) == len(names)  # ONNX Runtime needs that up to 1.21.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.inputs = [(port.name, port.type, port.shape) for port in self.session.get_inputs()]
        self.outputs = [(port.name, port.type, port.shape) for port in self.session.get_outputs()]
        self.reset()

    def reset(self):
        self.state = None

    def __call__(self, observation, mask=None):
        inputs = {"observation": observation} | ({} if mask is None else {"mask": mask})
        name, kind, shape = self.inputs[-1]
        if name != "state":
            return self.session.run(None, inputs)[0]
        if self.state is None:
            self.state = np.zeros((len(observation), shape[1]), "d" if "double" in kind else "f")
        action, self.state = self.session.run(
            ["action", "next_state"], inputs | {"state": self.state}
        )
        return action
