"""The do-it-yourself peers: bare int8 inference on the 12-layer base, from texts that are already tokenised."""

import os
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import torch

from hyoban.commands.train_rating import DEFAULT_BASE
from pipeline.encoder.bases import load_base
from pipeline.encoder.manifest import Architecture
from pipeline.encoder.network import Network, pad

_TRIAL_TEXTS = 200


class _Plain(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, ids, mask):
        return self.network(mask, input_ids=ids)


class Peers:
    def __init__(self, folder, texts, cores):
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # importing pipeline.encoder has turned off the others'
        import nncf
        import onnxruntime
        import openvino
        from onnxruntime.quantization import quantize_dynamic

        warnings.simplefilter("ignore")
        body, self._tokenizer = load_base(Architecture(base=DEFAULT_BASE), DEFAULT_BASE, attn_implementation="eager")
        calibration = self._batches(texts[:128], 512)
        exact, rounded = folder / "peer.onnx", folder / "peer-int8.onnx"
        axes = {0: "texts", 1: "tokens"}
        torch.onnx.export(
            _Plain(Network(body, 3)).eval(),
            tuple(map(torch.from_numpy, calibration[0].values())),
            exact,
            input_names=["ids", "mask"],
            dynamic_axes={"ids": axes, "mask": axes},
            dynamo=False,
        )
        quantize_dynamic(exact, rounded, ["MatMul"], per_channel=True)
        core = openvino.Core()
        model = nncf.quantize(core.read_model(exact), nncf.Dataset(calibration), model_type=nncf.ModelType.TRANSFORMER)

        def with_onnxruntime(streams):
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = cores // streams
            session, pool = onnxruntime.InferenceSession(rounded, options), ThreadPoolExecutor(streams)
            return lambda batches: list(pool.map(lambda batch: session.run(None, batch), batches))

        def with_openvino(streams):
            queue = openvino.AsyncInferQueue(core.compile_model(model, "CPU", {"NUM_STREAMS": streams}), streams)

            def run(batches):
                for batch in batches:
                    queue.start_async(batch)
                queue.wait_all()

            return run

        self._runs = {
            "OpenVINO int8": [with_openvino(streams) for streams in {1, cores}],
            "ONNX Runtime int8": [with_onnxruntime(streams) for streams in {1, cores}],
        }

    def tuned(self, texts):
        """By peer, a function that times it on the texts with its best streams and batch size, in texts a second."""
        trial = sorted(texts, key=len)[:: max(1, len(texts) // _TRIAL_TEXTS)]
        timers = {}
        for name, runs in self._runs.items():
            options = [(run, budget) for run in runs for budget in (1, 256, 1024)]
            for run in runs:
                run(self._batches(trial[::8], 256))
            run, budget = max(options, key=lambda option: self._pace(option[0], trial, option[1]))
            timers[name] = lambda run=run, budget=budget: self._pace(run, texts, budget)
        return timers

    def _pace(self, run, texts, budget):
        batches = self._batches(texts, budget)
        began = time.perf_counter()
        run(batches)
        return len(texts) / (time.perf_counter() - began)

    def _batches(self, texts, budget):
        """Sorted by length, with at most `budget` tokens in each."""
        left = sorted(self._tokenizer(texts, truncation=True, max_length=512)["input_ids"], key=len, reverse=True)
        batches = []
        while left:
            size = max(1, budget // len(left[0]))
            ids, mask = pad(left[:size], self._tokenizer.pad_token_id)
            batches.append({"ids": ids.numpy(), "mask": mask.numpy()})
            left = left[size:]
        return batches
