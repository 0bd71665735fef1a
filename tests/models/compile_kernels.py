"""Compiles the attention kernels with no GPU, and prints each one's target, name and shared memory."""

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from mvpqa.models.encoder import triton_attention

INDEX_POINTERS = {"buckets": "*i32", "blocks": "*i32", "trials": "*i32", "log_totals": "*fp32"}
SCALARS = dict.fromkeys(["prefix_capacity", "max_distance", "bucket_count"], "i32")
# DeBERTa-xxlarge's step, and a pass through MiniLM's frozen layers.
VARIANTS = [
    ("bf16", triton_attention.get_kernel_sizes(24, 64), ("forward", "token_backward", "prefix_backward")),
    (
        "fp32",
        triton_attention.get_kernel_sizes(12, 32)
        | dict.fromkeys(["prefix", "key_table", "query_table", "buckets"]),
        ("forward",),
    ),
]

if __name__ == "__main__":
    for capability in (80, 90):
        for dtype, constants, names in VARIANTS:
            for name in names:
                kernel = getattr(triton_attention, f"{name}_kernel")
                types = INDEX_POINTERS | SCALARS | dict.fromkeys(constants, "constexpr")
                signature = {argument: types.get(argument, f"*{dtype}") for argument in kernel.arg_names}
                compiled = triton.compile(
                    ASTSource(kernel, signature, constants), GPUTarget("cuda", capability, 32)
                )
                assert compiled.asm["cubin"]
                print(f"sm_{capability}", name, dtype, compiled.metadata.shared)
