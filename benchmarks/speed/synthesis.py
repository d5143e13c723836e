"""Whole frames per second through `BatchGenerator.sample`, as a library user calls it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.speed.bench import Bench, print_table
from benchmarks.speed.peers import create_albumentations_peers, create_kornia_peers

METHODS = ("sacup_plus", "sacup", "ta", "cutout", "cutmix", "objectaug", "baseline")
BATCH_SIZES = (1, 16, 256)


def compare_with_peers(bench: Bench) -> None:
    header = ["Method", "Batch", "sacup", "kornia", "Ratio", "AlbumentationsX", "Ratio"]
    print_table(
        "Frames per second. `baseline` only copies, so it is the upper bound.", header, _measure_rows(bench)
    )


def _measure_rows(bench: Bench) -> Iterator[list[Any]]:
    peers_by_library = {
        "kornia": create_kornia_peers(bench.frames, bench.device),
        "albumentations": create_albumentations_peers(bench.frames),
    }
    for method in METHODS:
        functions = {"sacup": bench.build_generator(method).sample}
        functions |= {
            library: peers[method] for library, peers in peers_by_library.items() if method in peers
        }
        for batch_size in BATCH_SIZES:
            seconds = bench.time_calls(
                {name: partial(function, batch_size) for name, function in functions.items()}
            )
            row = [method, batch_size, batch_size / seconds["sacup"]]
            for peer_seconds in map(seconds.get, peers_by_library):
                row += (
                    [batch_size / peer_seconds, f"{peer_seconds / seconds['sacup']:.2f}"]
                    if peer_seconds
                    else ["", ""]
                )
            yield row
