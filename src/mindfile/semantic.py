"""Search by meaning, and reranking: what a model must do, and a local embedder with no torch.

    ws = Workspace("./memory", embedder=LocalEmbedder())

The local embedder needs `pip install "mindfile[semantic]"`.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Protocol

from ._errors import InvalidInputError, MindfileError, NotFoundError

__all__ = ["Embedder", "LocalEmbedder", "Reranker"]

_BATCH = 32


class Embedder(Protocol):
    """Any callable from a list of texts to one vector for each.

    Vectors are cached under its `name` attribute, or else under the name of the function or
    class, so give it a `name` if that does not tell which model it is. If it has a method
    `embed_queries` of the same form, queries go there.
    """

    def __call__(self, texts: list[str], /) -> Iterable[Iterable[float]]: ...


class Reranker(Protocol):
    """Any callable from a query and texts to a score for each, higher for a better answer."""

    def __call__(self, query: str, texts: list[str], /) -> Iterable[float]: ...


class LocalEmbedder:
    """A sentence model in ONNX form, run on the CPU. The default is for English.

    `model` is a name on Hugging Face, downloaded on first use, or a folder. `pooling` and the
    two prefixes are as the model's card says.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "Xenova/all-MiniLM-L6-v2",
        *,
        file: str = "onnx/model.onnx",
        pooling: Literal["mean", "cls"] = "mean",
        query_prefix: str = "",
        text_prefix: str = "",
        max_tokens: int = 256,
    ) -> None:
        needed = ("numpy", "onnxruntime", "tokenizers", "huggingface_hub")
        if missing := [name for name in needed if not find_spec(name)]:
            raise MindfileError(
                f'LocalEmbedder needs {missing[0]}: pip install "mindfile[semantic]".'
            )
        if not isinstance(model, str | os.PathLike) or not os.fspath(model):
            raise InvalidInputError(f"model must be a folder or a model's name, not {model!r:.80}.")
        self._model, self._file, self._max_tokens = os.fspath(model), file, max_tokens
        self._loaded: tuple[Any, Any] | None = None
        self._lock = threading.Lock()
        if pooling not in ("mean", "cls"):
            raise InvalidInputError(f"pooling must be mean or cls, not {pooling!r:.40}.")
        self._pooling, self._query_prefix, self._text_prefix = pooling, query_prefix, text_prefix
        #: What its vectors are cached under.
        self.name = f"{self._model} {file} {pooling} {max_tokens} {text_prefix}"

    def __call__(self, texts: Sequence[str], /) -> list[list[float]]:
        return self._embed(self._text_prefix, texts)

    def embed_queries(self, texts: Sequence[str], /) -> list[list[float]]:
        return self._embed(self._query_prefix, texts)

    def _embed(self, prefix: str, texts: Sequence[str]) -> list[list[float]]:
        vectors: dict[int, list[float]] = {}
        for places, output, mask in self._run([prefix + text for text in _listed(texts)]):
            if output.ndim == 3:
                is_mean = self._pooling == "mean"
                output = (output * mask[:, :, None]).sum(axis=1) if is_mean else output[:, 0]
            lengths = (output * output).sum(axis=1, keepdims=True) ** 0.5
            vectors.update(zip(places, (output / lengths.clip(1e-12)).tolist(), strict=True))
        return [vectors[at] for at in range(len(vectors))]

    def __repr__(self) -> str:
        return f"LocalEmbedder({self._model!r})"

    def load(self) -> None:
        """Download and load the model now, rather than in the first search."""
        with self._lock:
            if self._loaded:
                return
            os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
            import onnxruntime
            from tokenizers import Tokenizer, Truncation

            try:
                tokenizer = Tokenizer.from_file(self._fetch("tokenizer.json"))
                tokenizer.truncation = Truncation(max_length=self._max_tokens)
                tokenizer.padding = None
                options = onnxruntime.SessionOptions()
                options.add_session_config_entry("session.intra_op.allow_spinning", "0")
                session = onnxruntime.InferenceSession(
                    self._fetch(self._file), options, providers=["CPUExecutionProvider"]
                )
                self._loaded = (tokenizer.compile(), session)
            except Exception as error:
                raise NotFoundError(
                    f"Cannot load the model {self._model}: {error} Give the name of a model on "
                    f"Hugging Face, or a folder, that has tokenizer.json and {self._file}."
                ) from error

    def _fetch(self, file: str) -> str:
        if (folder := Path(self._model).expanduser()).is_dir():
            return str(folder / file)
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        cached = try_to_load_from_cache(self._model, file)  # no request once it is here
        return cached if isinstance(cached, str) else hf_hub_download(self._model, file)

    def _run(self, inputs: Sequence[str]) -> Iterator[tuple[list[int], Any, Any]]:
        """For each batch of like length: the inputs' places, the model's output, and the mask."""
        import numpy as np

        self.load()
        assert self._loaded
        tokenizer, session = self._loaded
        encoded = [tokenizer.encode(one, encode_special_tokens=True) for one in inputs]
        order = sorted(range(len(encoded)), key=lambda at: len(encoded[at].ids))
        for start in range(0, len(order), _BATCH):
            places = order[start : start + _BATCH]
            ids, types, mask = np.zeros((3, len(places), len(encoded[places[-1]].ids)), np.int64)
            for row, place in enumerate(places):
                one, length = encoded[place], len(encoded[place].ids)
                ids[row, :length], types[row, :length], mask[row, :length] = (
                    one.ids,
                    one.type_ids,
                    1,
                )
            given = {"input_ids": ids, "token_type_ids": types, "attention_mask": mask}
            feed = {wanted.name: given[wanted.name] for wanted in session.get_inputs()}
            yield places, session.run(None, feed)[0], mask


def _listed(texts: Sequence[str]) -> Sequence[str]:
    if isinstance(texts, str):
        raise InvalidInputError("Give a list of texts, not one string.")
    return texts
