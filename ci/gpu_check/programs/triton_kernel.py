import triton
import triton.language as tl


@triton.jit
def double(pointer: tl.tensor) -> None:
    places = pointer + tl.arange(0, 64)
    tl.store(places, tl.load(places) * 2)
