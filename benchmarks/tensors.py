"""Tensor operations and training on a GPU, beside PyTorch: `python -m benchmarks.tensors`.

Both libraries' operations are replayed from graphs, so that the times are the device's.
"""

import itertools

import numpy as np
import torch

import shoal
from benchmarks.timing import seconds
from examples import digits
from shoal import ops

REPLAYS = 10
LAYER = [(768, 2304), (768, 768), (768, 3072), (3072, 768), 2304, 3072, *[768] * 6]
GPT2_SMALL = [(50257, 768), (1024, 768), 768, 768, *LAYER * 12]


def each_call(function, calls=REPLAYS):
    def run():
        for _ in range(calls):
            function()
        torch.cuda.synchronize()

    return seconds(run) / calls


def ours(work, copies=1):
    with shoal.Graph("cuda") as graph:
        for _ in range(copies):
            work()
    return each_call(graph.launcher().launch) / copies


def theirs(work, copies=1):
    work()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(copies):
            work()
    return each_call(graph.replay) / copies


def tensors(dtype, *shapes):
    """Each as PyTorch's, and as shoal's own copy."""
    made = [torch.randn(shape, device="cuda", dtype=dtype) for shape in shapes]
    return made, [shoal.asarray(each.cpu(), "cuda") for each in made]


def report(name, time, peer, peer_time):
    print(
        f"| {name} | {1e6 * time:,.1f} µs | {peer} {1e6 * peer_time:,.1f} µs "
        f"| {peer_time / time:.2f}x |",
        flush=True,
    )


def assert_close(array, tensor):
    difference = (torch.from_dlpack(array).float() - tensor.float()).norm() / tensor.float().norm()
    assert difference < 1e-2


def products(copy_rate):
    for dtype in (torch.bfloat16, torch.float32):
        (a, b, c), (x, y, z) = tensors(dtype, *[(4096, 4096)] * 3)
        times = (
            ours(lambda x=x, y=y, z=z: ops.matmul(x, y, out=z)),
            theirs(lambda a=a, b=b, c=c: torch.matmul(a, b, out=c)),
        )
        assert_close(z.copy(), c)
        report(f"matmul 4096³, {str(dtype)[6:]}", times[0], "PyTorch", times[1])
    for rows in (2048, 262144):
        w = torch.randn(rows, 1536, device="cuda", dtype=torch.bfloat16)
        (v,), (x,) = tensors(torch.float32, 1536)
        matrix, y, short = (
            shoal.asarray(w),
            shoal.empty(rows, "f4", device="cuda"),
            v.bfloat16()[None],
        )
        time = ours(lambda matrix=matrix, x=x, y=y: ops.gemv(matrix, x, out=y), 20)
        assert_close(y.copy(), short[0] @ w.T)
        peer = (
            ("one-row GEMM", theirs(lambda short=short, w=w: short @ w.T, 20))
            if rows < 10**4
            else ("copy rate", w.nbytes / copy_rate)
        )
        report(f"gemv {rows} x 1536", time, *peer)


def bandwidth(copy_rate):
    for dtype in (np.float32, digits.BFLOAT16):
        x, y, z = (shoal.full((2**16, 4096), n, dtype, device="cuda") for n in (1.5, 0.5, 0))
        for name, arrays, work in (
            ("add", 3, lambda x=x, y=y, z=z: ops.add(x, y, out=z)),
            ("gelu", 2, lambda x=x, z=z: ops.gelu(x, out=z)),
            ("rmsnorm", 2, lambda x=x, y=y, z=z: ops.rmsnorm(x, y[0], out=z)),
        ):
            report(f"{name}, 2²⁸ {x.dtype}", ours(work), "copy rate", arrays * x.nbytes / copy_rate)


def adamw():
    params = [torch.randn(shape, device="cuda") for shape in GPT2_SMALL]
    grads, copies = [torch.randn_like(p) for p in params], [p.bfloat16() for p in params]
    for param, grad in zip(params, grads, strict=True):
        param.grad = grad
    mine = shoal.optim.AdamW(
        twins := [p.clone() for p in params], copies=[c.clone() for c in copies]
    )
    fused = torch.optim.AdamW(params, fused=True, capturable=True)

    def with_cast():
        fused.step()
        torch._foreach_copy_(copies, params)

    mine.step(grads), with_cast()
    torch.testing.assert_close(twins, params)
    report(
        f"AdamW, {len(params)} tensors",
        ours(lambda: mine.step(grads)),
        "fused and cast",
        theirs(with_cast),
    )
    report(
        "the same, both eager",
        each_call(lambda: mine.step(grads)),
        "fused and cast",
        each_call(with_cast),
    )


def training():
    (images,), (x,) = tensors(torch.bfloat16, (digits.BATCH, 64))
    labels, network = torch.arange(digits.BATCH, device="cuda") % 10, digits.Network("cuda")
    layers = [
        part
        for sizes in itertools.pairwise(digits.SIZES)
        for part in (torch.nn.Linear(*sizes), torch.nn.ReLU())
    ]
    model = torch.nn.Sequential(*layers[:-1]).cuda()
    optimizer, wanted = (
        torch.optim.AdamW(model.parameters(), fused=True),
        shoal.asarray(labels.cpu(), "cuda"),
    )

    def eager():
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    report(
        "a training step",
        ours(lambda: network.train(x, wanted)),
        "eager PyTorch",
        each_call(eager, 50),
    )


def main():
    print(shoal.Device("cuda").properties.name, end="\n\n")
    source = torch.ones(2**28, device="cuda")
    target = torch.empty_like(source)
    copy_rate = 2 * source.nbytes / each_call(lambda: target.copy_(source))
    print(
        f"A copy moves {copy_rate / 1e9:,.0f} GB/s.\n\n| | shoal | peer | ratio |\n"
        + "|---" * 4
        + "|"
    )
    products(copy_rate)
    bandwidth(copy_rate)
    adamw()
    training()


if __name__ == "__main__":
    main()
