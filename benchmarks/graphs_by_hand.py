"""A chain and a loop, built with the CUDA driver alone. Each gives a function that runs it."""

import ctypes

import cupy
from cuda.bindings import driver

from benchmarks.timing import checked

BLOCK = 128
SOURCE = """
extern "C" __device__ void cudaGraphSetConditional(unsigned long long, unsigned);
extern "C" __global__ void increment(double* x, long long n) {
    long long i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] += 1.0;
}
extern "C" __global__ void again(unsigned long long handle, long long* count, long long passes) {
    *count = (*count + 1) % passes;
    cudaGraphSetConditional(handle, *count != 0);
}
"""
MODULE = cupy.RawModule(code=SOURCE)


def chain(samples, nodes):
    x, (graph,), after = cupy.zeros(samples), checked(*driver.cuGraphCreate(0)), []
    for _ in range(nodes):
        after = _kernel(graph, after, "increment", samples, x.data.ptr, samples)
    return _runner(graph, x, nodes)


def loop(samples, passes):
    x, count, (graph,) = cupy.zeros(samples), cupy.zeros(1, int), checked(*driver.cuGraphCreate(0))
    (context,) = checked(*driver.cuCtxGetCurrent())
    (handle,) = checked(*driver.cuGraphConditionalHandleCreate(graph, context, 1, 1))
    node = driver.CUgraphNodeParams()
    node.type = driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
    node.conditional.type = driver.CUgraphConditionalNodeType.CU_GRAPH_COND_TYPE_WHILE
    node.conditional.handle, node.conditional.size, node.conditional.ctx = handle, 1, context
    checked(*driver.cuGraphAddNode(graph, [], None, 0, node))
    body = node.conditional.phGraph_out[0]
    after = _kernel(body, [], "increment", samples, x.data.ptr, samples)
    _kernel(body, after, "again", 1, int(handle), count.data.ptr, passes)
    return _runner(graph, x, passes, count)


def _kernel(graph, after, name, threads, *words):
    p = driver.CUDA_KERNEL_NODE_PARAMS()
    p.func = MODULE.get_function(name).kernel.ptr
    p.gridDimX, p.blockDimX = -(-threads // BLOCK), min(threads, BLOCK)
    p.gridDimY = p.gridDimZ = p.blockDimY = p.blockDimZ = 1
    p.kernelParams = (words, (ctypes.c_uint64,) * len(words))
    return list(checked(*driver.cuGraphAddKernelNode(graph, after, len(after), p)))


def _runner(graph, x, expected, *kept):
    (executable,), (stream,) = (
        checked(*driver.cuGraphInstantiate(graph, 0)),
        checked(*driver.cuStreamCreate(0)),
    )

    def run(kept=(x, *kept)):
        checked(*driver.cuGraphLaunch(executable, stream))
        checked(*driver.cuStreamSynchronize(stream))

    run()
    assert x.max().item() == x.min().item() == expected
    return run
