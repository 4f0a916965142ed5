"""The hooks on retrievers and vector stores, whose searches are replayed only offline."""

from __future__ import annotations

import copy
import functools
from types import ModuleType
from typing import Any, ClassVar

from graphdbg.core.calls import wrappers
from graphdbg.core.calls.fingerprint import Digests
from graphdbg.core.calls.scope import Caller, CallRequest
from graphdbg.core.imports import after_import

_SEARCHES = (
    "similarity_search",
    "similarity_search_with_score",
    "similarity_search_with_relevance_scores",
    "max_marginal_relevance_search",
)


def hook_retrievers(module: ModuleType) -> None:
    methods = {
        "_get_relevant_documents": wrappers.whole,
        "_aget_relevant_documents": wrappers.awaited,
    }
    wrappers.hook_subclasses(module.BaseRetriever, methods, RetrieverCall)


class RetrieverCall(wrappers.Intercepted):
    """A search for documents."""

    kind = "retriever"

    def describe(self) -> CallRequest:
        retriever = self.owner
        given = dict(zip(["query"], self.arguments, strict=False)) | self.named
        given.pop("run_manager", None)
        fields = vars(retriever)
        own = {name: fields[name] for name in ("k", "search_type") if name in fields}
        return _search(retriever.get_name(), own | (fields.get("search_kwargs") or {}) | given)

    def amend(self, request: Any) -> None:
        retriever, old = self.owner, self.describe().request
        changed = {key: value for key, value in request.items() if old.get(key) != value}
        self.arguments = (changed.pop("query", old["query"]),)
        self.named.pop("query", None)
        fields = {key: changed.pop(key) for key in list(changed) if key in vars(retriever)}
        self.owner = retriever.model_copy(update=fields)
        self.named |= changed


def hook_vector_stores(module: ModuleType) -> None:
    for name in _SEARCHES:
        methods = {name: wrappers.whole, f"a{name}": wrappers.awaited}
        search = type("Search", (_VectorSearch,), {"method": name})
        wrappers.hook_subclasses(module.VectorStore, methods, search)


class _VectorSearch(wrappers.Intercepted):
    """A search that a node makes of a vector store, with no retriever between them."""

    kind = "retriever"
    method: ClassVar[str]

    @staticmethod
    def is_call(caller: Caller, owner: Any, named: dict[str, Any]) -> bool:
        return not (caller.call and caller.call.kind == "retriever")

    def describe(self) -> CallRequest:
        given = dict(zip(("query", "k"), self.arguments, strict=False)) | self.named
        if more := self.arguments[2:]:
            given["arguments"] = more
        return _search(f"{type(self.owner).__name__}.{self.method}", given)

    def amend(self, request: Any) -> None:
        given = {key: value for key, value in self.named.items() if callable(value)} | request
        first = [given.pop(name) for name in ("query", "k")[: len(self.arguments)]]
        self.arguments, self.named = (*first, *given.pop("arguments", ())), given


def _search(name: str, options: dict[str, Any]) -> CallRequest:
    """A filter that is a function cannot be shown, but it decides what is found."""
    request = {key: value for key, value in options.items() if not callable(value)}
    functions = {key: Digests().of(value) for key, value in options.items() if callable(value)}
    return CallRequest("retriever", name, request, functions)


@functools.cache
def defer_embeddings() -> None:
    """Have an `InMemoryVectorStore` embed its documents only once it needs their vectors.

    Many programs fill one as they start. Offline its searches are replayed, so it never does.
    """
    after_import("langchain_core.vectorstores.in_memory", _defer_in)


class _NoEmbeddings:
    def embed_documents(self, texts: list[str]) -> list[None]:
        return [None] * len(texts)


def _defer_in(module: ModuleType) -> None:
    cls = module.InMemoryVectorStore
    add = cls.add_documents

    def add_documents(store: Any, *arguments: Any, **named: Any) -> Any:
        twin = copy.copy(store)  # It shares the documents.
        twin.embedding = _NoEmbeddings()
        return add(twin, *arguments, **named)

    async def aadd_documents(store: Any, *arguments: Any, **named: Any) -> Any:
        return add_documents(store, *arguments, **named)

    def with_vectors(method: wrappers.Function) -> wrappers.Function:
        def filled(store: Any, *arguments: Any, **named: Any) -> Any:
            if due := [entry for entry in store.store.values() if entry["vector"] is None]:
                vectors = store.embedding.embed_documents([entry["text"] for entry in due])
                for entry, vector in zip(due, vectors, strict=True):
                    entry["vector"] = vector
            return method(store, *arguments, **named)

        return filled

    cls.add_documents, cls.aadd_documents = add_documents, aadd_documents
    for name in "_similarity_search_with_score_by_vector", "dump":
        setattr(cls, name, with_vectors(getattr(cls, name)))
