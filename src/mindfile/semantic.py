"""Search by meaning, and reranking: what a model must do, and a local embedder with no torch.

    ws = Workspace("./memory", embedder=LocalEmbedder())

The local embedder needs the extra `semantic`: in a checkout, `pip install ".[semantic]"`.
"""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from ._errors import InvalidInputError, MindfileError, NotFoundError

__all__ = ["Embedder", "LocalEmbedder", "Reranker"]

_DEFAULT_MODEL, _DEFAULT_FILE = "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"
#: The default model's quantised file is a quarter of the size, and ranks as well.
_QUANTISED_FILE = "onnx/model_quantized.onnx"
_MAX_TOKENS = 256
#: These models need prefixes, and say so only in the prose of their cards.
_E5 = re.compile(r"\be5-(?:small|base|large)(?:-v2)?\Z")
#: Whether a query is English is decided by its first 30 words. A word is a run of letters.
_WORD, _WORDS_TO_TELL = re.compile(r"[^\W\d_]+"), 30

_Vectors = Iterable[Iterable[float]]


class Embedder(Protocol):
    """Any callable, async or not, from a list of texts to one vector for each.

    Vectors are cached under its `name` attribute, or else under the name of the function or
    class, so give it a `name` if that does not tell which model it is. If it has a method
    `embed_queries` of the same form, queries go there. A query whose vector is all zeros is
    searched by its words alone.
    """

    def __call__(self, texts: list[str], /) -> _Vectors | Awaitable[_Vectors]: ...


class Reranker(Protocol):
    """Any callable, async or not, from a query and texts to a score for each; higher is better."""

    def __call__(
        self, query: str, texts: list[str], /
    ) -> Iterable[float] | Awaitable[Iterable[float]]: ...


class _Model(NamedTuple):
    """A model that is loaded, with the settings that its texts need."""

    tokenise: Callable[[str], Any]
    run: Callable[[Mapping[str, Any]], Any]
    pooling: str
    query_prefix: str
    text_prefix: str

    def vector(self, text: str) -> list[float]:
        """Return a text's vector, of length one. On one thread, a batch would be no faster."""
        import numpy as np

        encoded = self.tokenise(text)
        ids, types = np.array([[encoded.ids], [encoded.type_ids]], np.int64)
        inputs = {"input_ids": ids, "token_type_ids": types, "attention_mask": np.ones_like(ids)}
        (output,) = self.run(inputs)
        if output.ndim == 2:  # The model gave a vector for each token.
            output = output.mean(axis=0) if self.pooling == "mean" else output[0]
        return list((output / np.linalg.norm(output).clip(1e-12)).tolist())

    def is_foreign(self, text: str) -> bool:
        """Return whether a text seems not to be English. It suits only the default model.

        That model has a single token for each common English word, and cuts other words into
        pieces. A text is foreign if over 60% of its letters are in such words. But one or two of
        them in ASCII letters, such as "ibuprofen dosage", may just be rare English.
        """
        words = _WORD.findall(text)[:_WORDS_TO_TELL]
        # A known word is one token, between the two that start and end every text.
        unknown = [one for one in words if not one.isascii() or len(self.tokenise(one).ids) > 3]
        letters = "".join(unknown)
        is_most = len(letters) > 0.6 * len("".join(words))
        return is_most and (len(unknown) > 2 or not letters.isascii())


class LocalEmbedder:
    """A sentence model, run on the CPU. The default is for English.

    `model` is a name on Hugging Face, downloaded on first use, or a folder. For other languages:

        LocalEmbedder("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")

    The pooling, prefixes and length that are not given are those of the model's own
    sentence-transformers files. A BERT model that has no ONNX `file` is run by numpy, more slowly.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = _DEFAULT_MODEL,
        *,
        file: str | None = None,
        pooling: Literal["mean", "cls"] | None = None,
        query_prefix: str | None = None,
        text_prefix: str | None = None,
        max_tokens: int | None = None,
    ) -> None:
        needed = ("numpy", "onnxruntime", "tokenizers", "huggingface_hub")
        if missing := [name for name in needed if not find_spec(name)]:
            raise MindfileError(
                f"LocalEmbedder needs {missing[0]}. Run: pip install {' '.join(needed)} safetensors"
            )
        if not isinstance(model, str | os.PathLike) or not os.fspath(model):
            raise InvalidInputError(f"model must be a folder or a model's name, not {model!r:.80}.")
        if pooling not in (None, "mean", "cls"):
            raise InvalidInputError(f"pooling must be mean or cls, not {pooling!r:.40}.")
        self._model = os.fspath(model)
        self._file = file or (_QUANTISED_FILE if self._model == _DEFAULT_MODEL else _DEFAULT_FILE)
        if self._model == _DEFAULT_MODEL:
            pooling, max_tokens = pooling or "mean", max_tokens or _MAX_TOKENS
            text_prefix = text_prefix or ""
        self._pooling, self._max_tokens = pooling, max_tokens
        self._query_prefix, self._text_prefix = query_prefix, text_prefix
        self._loaded: _Model | None = None
        self._lock = threading.Lock()
        #: What its vectors are cached under.
        self.name = f"{self._model} {self._file} {pooling} {max_tokens} {text_prefix}"

    def __repr__(self) -> str:
        return f"LocalEmbedder({self._model!r})"

    def __call__(self, texts: Sequence[str], /) -> list[list[float]]:
        return self._embed(texts, is_query=False)

    def embed_queries(self, texts: Sequence[str], /) -> list[list[float]]:
        """Return each query's vector. The default model gives zeros for one that is not English.

        It finds all texts of another language alike, so its guesses would bury the word matches.
        """
        vectors = self._embed(texts, is_query=True)
        for text, vector in zip(texts, vectors, strict=True):
            if self._model == _DEFAULT_MODEL and self._ready().is_foreign(text):
                vector[:] = [0.0] * len(vector)
        return vectors

    def load(self) -> None:
        """Download and load the model now, rather than in the first search."""
        self._ready()

    def _embed(self, texts: Sequence[str], *, is_query: bool) -> list[list[float]]:
        if isinstance(texts, str):
            raise InvalidInputError("Give a list of texts, not one string.")
        model = self._ready()
        prefix = model.query_prefix if is_query else model.text_prefix
        return [model.vector(prefix + text) for text in texts]

    def _ready(self) -> _Model:
        with self._lock:
            try:
                if not self._loaded:
                    tokenise, run = self._tokeniser(), self._network()
                    pooling = self._pooling or self._own_pooling()
                    self._loaded = _Model(tokenise, run, pooling, *self._prefixes())
            except Exception as error:
                raise NotFoundError(
                    f"Cannot load the model {self._model}: {error} Give the name of a model on "
                    f"Hugging Face, or a folder, that has tokenizer.json and {self._file}."
                ) from error
            return self._loaded

    def _tokeniser(self) -> Callable[[str], Any]:
        import tokenizers

        tokenizer: Any = tokenizers.Tokenizer.from_file(self._fetch("tokenizer.json"))
        own = self._settings("sentence_bert_config.json").get("max_seq_length") or _MAX_TOKENS
        length = self._max_tokens or min(own, _MAX_TOKENS)
        if hasattr(tokenizer, "enable_truncation"):  # This is tokenizers before version 1.0.
            tokenizer.enable_truncation(length)
            tokenizer.no_padding()
            return lambda text: tokenizer.encode(text)
        tokenizer.truncation, tokenizer.padding = tokenizers.Truncation(max_length=length), None
        compiled = tokenizer.compile()
        return lambda text: compiled.encode(text, encode_special_tokens=True)

    def _network(self) -> Callable[[Mapping[str, Any]], Any]:
        """Return a function that runs the model, in ONNX Runtime or else in numpy."""
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        try:
            path = self._fetch(self._file)
        except FileNotFoundError:
            if self._file != _DEFAULT_FILE or self._model == _DEFAULT_MODEL:
                raise
            from safetensors.numpy import load_file

            return _Bert(self._settings("config.json"), load_file(self._fetch("model.safetensors")))
        options = onnxruntime.SessionOptions()
        # With more than one thread, the session starts a pool of them. A forked child inherits the
        # session but not the threads, and would wait for them for ever when it frees the session.
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        names = [wanted.name for wanted in session.get_inputs()]
        return lambda inputs: session.run(None, {name: inputs[name] for name in names})[0]

    def _own_pooling(self) -> str:
        modes = self._settings("1_Pooling/config.json") or {"pooling_mode": "mean"}
        for mode, flag in (("cls", "pooling_mode_cls_token"), ("mean", "pooling_mode_mean_tokens")):
            if modes.get(flag) or modes.get("pooling_mode") == mode:
                return mode
        raise ValueError("its pooling is neither mean nor cls.")

    def _prefixes(self) -> tuple[str, str]:
        """Return what the model wants in front of a query, and in front of a stored text."""
        prompts = self._settings("config_sentence_transformers.json").get("prompts") or {}
        if _E5.search(self._model) and not any(prompts.values()):
            prompts = {"query": "query: ", "passage": "passage: "}
        query = prompts.get("query") or ""
        text = prompts.get("document") or prompts.get("passage") or ""
        return (
            query if self._query_prefix is None else self._query_prefix,
            text if self._text_prefix is None else self._text_prefix,
        )

    def _settings(self, file: str) -> Any:
        """Return one of the model's JSON files, or an empty mapping if it has no such file.

        The default model is known to have none, which spares the requests for them.
        """
        if self._model == _DEFAULT_MODEL:
            return {}
        try:
            return json.loads(Path(self._fetch(file)).read_bytes())
        except FileNotFoundError:
            return {}

    def _fetch(self, file: str) -> str:
        """Return the path of one of the model's files, after downloading it if need be."""
        if (folder := Path(self._model).expanduser()).is_dir():
            return str((folder / file).resolve(strict=True))
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        cached = try_to_load_from_cache(self._model, file)  # This makes no request.
        if isinstance(cached, str):
            return cached
        if cached is not None:
            raise FileNotFoundError(f"it has no {file}.")
        try:
            return hf_hub_download(self._model, file)
        except LocalEntryNotFoundError as error:
            # The hub did not answer, so the file may well exist. Going on without it would give
            # other vectors under the same name.
            raise ConnectionError(
                f"{file} is not cached, and the hub cannot be reached."
            ) from error
        except EntryNotFoundError as error:
            raise FileNotFoundError(str(error)) from error


class _Bert:
    """BERT's encoder in numpy, for a model that is published without an ONNX file."""

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Any]) -> None:
        """`config` and `weights` are those of config.json and model.safetensors."""
        kind = (config.get("model_type"), config.get("hidden_act"))
        positions = config.get("position_embedding_type") or "absolute"
        if kind != ("bert", "gelu") or positions != "absolute":
            raise ValueError("it has no ONNX file, and only a plain BERT can do without.")
        self._config = config
        self._weights = {
            name.removeprefix("bert."): values.astype("float32", copy=False)
            for name, values in weights.items()
        }

    def __call__(self, inputs: Mapping[str, Any]) -> Any:
        """Return a vector for each token of each text."""
        import numpy as np

        ids, weights = inputs["input_ids"], self._weights
        states = (
            weights["embeddings.word_embeddings.weight"][ids]
            + weights["embeddings.token_type_embeddings.weight"][inputs["token_type_ids"]]
            + weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
        )
        states = self._normalised("embeddings", states)
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            attended = self._attention(f"{layer}.attention.self", states)
            states = self._added(f"{layer}.attention.output", states, attended)
            inner = self._linear(f"{layer}.intermediate.dense", states)
            # GELU in its usual approximation, since numpy has no erf.
            inner *= 0.5 * (1 + np.tanh(0.7978846 * inner * (1 + 0.044715 * inner * inner)))
            states = self._added(f"{layer}.output", states, inner)
        return states

    def _attention(self, name: str, states: Any) -> Any:
        import numpy as np

        by_head = (*states.shape[:2], self._config["num_attention_heads"], -1)
        query, key, value = (
            self._linear(f"{name}.{part}", states).reshape(by_head).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(2, 3) / query.shape[-1] ** 0.5
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        shares /= shares.sum(axis=-1, keepdims=True)
        return (shares @ value).swapaxes(1, 2).reshape(states.shape)

    def _added(self, name: str, states: Any, change: Any) -> Any:
        return self._normalised(name, states + self._linear(f"{name}.dense", change))

    def _linear(self, name: str, states: Any) -> Any:
        return states @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _normalised(self, name: str, states: Any) -> Any:
        spread = (states.var(axis=-1, keepdims=True) + self._config["layer_norm_eps"]) ** 0.5
        states = (states - states.mean(axis=-1, keepdims=True)) / spread
        scale, shift = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return states * scale + shift
