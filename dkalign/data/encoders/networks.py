"""Networks, loaded once in each process."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import astuple
from functools import lru_cache
from typing import Any

from dkalign.blocks.engine import own_worker
from dkalign.data.encoders.weights import Pretrained, locate
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, unit_rows

SUGGESTED = {"text": "sentence-transformers/all-MiniLM-L6-v2", "pictures": "facebook/dinov2-small"}
# By process id, as a fork inherits no threads. Tokenizers are not safe on several threads,
# each thread would keep a heap of torch's freed buffers, and torch uses all cores in one call.
_encoding_threads: dict[int, ThreadPoolExecutor] = {}


def embed(encoder: Pretrained, items: Sequence[Any]) -> Array:
    """A row of length one for each document (a string) or picture (a `File`)."""
    threads = None if (worker := own_worker()) is None else worker.state.nthreads
    # Atomic, unlike a cache's miss. An executor that is given no work starts no thread.
    thread = _encoding_threads.setdefault(os.getpid(), ThreadPoolExecutor(1, "dkalign-encoder"))
    return thread.submit(_embed, encoder, list(items), threads).result()


def _embed(encoder: Pretrained, items: list[Any], threads: int | None) -> Array:
    network = _network(astuple(encoder), "text" if isinstance(items[0], str) else "pictures")
    if threads is not None:
        import torch

        torch.set_num_threads(threads)
    return unit_rows(network(items))


@lru_cache(maxsize=2)
def _network(fields: tuple[Any, ...], holds: str) -> Callable[..., Array]:
    folder = locate(encoder := Pretrained(*fields))
    import torch

    device = str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    if holds == "text":
        from dkalign.data.encoders.text import TextNetwork

        with _loading(encoder.name, holds):
            return TextNetwork(folder, device)
    from dkalign.data.encoders.pictures import PictureNetwork

    with _loading(encoder.name, holds):
        return PictureNetwork(folder, device, encoder.recipe)


@contextmanager
def _loading(name: str, holds: str) -> Iterator[None]:
    """Without the library's progress bars and reports, and with one kind of error."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split()).rstrip(".")[:200]
        raise InputError(
            f"{name} cannot be loaded as an encoder of {holds} ({reason}). Choose one that needs "
            f"no code of its own, such as {SUGGESTED[holds]}."
        ) from None
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
