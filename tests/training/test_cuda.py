"""The GPU's runtime. Without a GPU its steps run on the CPU, and only the recording is left untested."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from bench import gpu
from pipeline.encoder.bases import load_base, load_network
from pipeline.encoder.cuda import CudaRuntime, rows_to_record
from pipeline.encoder.manifest import Architecture, Manifest
from pipeline.encoder.network import Network
from pipeline.encoder.windows import Windower
from pipeline.models import read_manifest

WINDOWS = [np.random.default_rng(length).integers(5, 40, length).tolist() for length in [*range(3, 129, 5)] * 3]


@pytest.fixture
def open_runtime(model):
    def open_runtime(device="cpu", exact=True):
        network, tokenizer = load_network(model, read_manifest(model, Manifest))
        return CudaRuntime(network, Windower.of(tokenizer, 128), exact, device)

    return open_runtime


def limit_memory(runtime, most_tokens):
    """The shape of each block that the network finishes; a larger one runs out of memory."""
    shapes = []

    def check(embeddings, arguments):
        if arguments[0].numel() > most_tokens:
            raise torch.OutOfMemoryError
        shapes.append(tuple(arguments[0].shape))

    runtime._network.body.get_input_embeddings().register_forward_pre_hook(check)
    return shapes


def test_a_block_that_runs_out_of_memory_is_halved_until_it_fits(open_runtime):
    runtime = open_runtime()
    expected = runtime.run(WINDOWS)
    shapes = limit_memory(runtime, most_tokens=600)
    np.testing.assert_allclose(runtime.run(WINDOWS), expected, atol=1e-4)
    assert max(rows for rows, _ in shapes) > 1


def test_one_row_that_does_not_fit_in_memory_is_an_error(open_runtime):
    runtime = open_runtime()
    limit_memory(runtime, most_tokens=1)
    with pytest.raises(torch.OutOfMemoryError):
        runtime.run(WINDOWS)


def test_few_graphs_serve_every_size_of_block_with_few_rows_to_spare():
    recorded = {rows: rows_to_record(rows) for rows in range(1, 257)}
    assert all(0.8 * size < rows <= size for rows, size in recorded.items())
    assert len(set(recorded.values())) < 30


def test_half_precision_stays_close(open_runtime):
    expected = open_runtime().run(WINDOWS)
    assert np.abs(open_runtime(exact=False).run(WINDOWS) - expected).mean() < 0.05 * expected.std(0).mean()


@pytest.mark.parametrize("name", ["ipadic", "xlmr", "modernbert"])
def test_a_step_never_involves_the_host_as_a_recorded_graph_requires(base, name):
    """On the meta device, reading a value raises. A tensor made on the CPU would need a copy."""
    body, tokenizer = load_base(Architecture(base=""), str(base(name)))
    runtime = CudaRuntime(Network(body, 1).eval(), Windower.of(tokenizer, 128), exact=True, device="meta")
    devices = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            devices.update(leaf.device.type for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor))
            return function(*arguments, **options or {})

    block = torch.zeros((3, 2, 64), dtype=torch.int32, device="meta")
    with Watch():
        assert runtime._step(block).shape == (2, 64, 5)
    assert devices == {"meta"}


def test_the_gpu_benchmark_checks_agreement_and_prints_its_table(capsys, monkeypatch):
    arguments = ["--device", "cpu", "--layers", "1", "--texts", "4"]
    gpu.main(arguments)
    assert "| long |" in capsys.readouterr().out
    run = CudaRuntime.run
    monkeypatch.setattr(CudaRuntime, "run", lambda self, windows: run(self, windows)[::-1])
    with pytest.raises(SystemExit, match="over 1%"):
        gpu.main(arguments)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_recorded_graphs_agree_with_the_cpu_whatever_ran_before(open_runtime):
    expected, runtime = open_runtime().run(WINDOWS), open_runtime("cuda")
    for count in (len(WINDOWS), 1, 70, 9, len(WINDOWS)):
        np.testing.assert_allclose(runtime.run(WINDOWS[:count]), expected[:count], atol=1e-3)
