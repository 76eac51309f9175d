"""Running a job with what earlier builds left: kept engines, and TensorRT's timing cache."""

import os
from contextlib import suppress
from typing import Callable, Optional

from .blob_cache import BlobCache
from .cache_space import CacheSpace
from .engine_cache import ENGINE, CachedEngine, EngineCache
from .engines.element_types import may_be_shape_tensor
from .interface import Input, LabFault, Unsupported
from .protocol import Frame, Header, unpack_tensors
from .software import hash_of
from .supervisor import as_bytes
from .timing import median
from .upload_cache import path_inside

MAX_TIMING_CACHE = 128 * 2**20

_CHUNK = 4 * 2**20
_TIMING_CACHE = "timing.cache"
_BUILT_FROM = ("inputs", "outputs", "precision", "keep_fp32", "ranges", "converted")
_KNOWN_FROM_BUILDING = ("flags", "timing_cache", "dla_fallback", "ran_as")
_BUILD_NOTES = (
    "keep_fp32 not honoured",
    "no layer ran on the DLA",
    "layers that fell back from the DLA",
    "layers may have fallen back",
)


class CachedBuilds:
    """A job's `caching` says what is wanted.

    save: keep the engine.  reuse: run a kept one instead of building.  timing_cache: use that.
    pair_from_ms: keep the engine, or for ONNX Runtime the model, if it takes at least this long.
    """

    def __init__(self, space: CacheSpace, run_job: Callable[[Frame], Frame]) -> None:
        self._space, self._run_job = space, run_job
        self._engines = EngineCache(space)
        self._timing_caches = BlobCache(space, "timing-caches")
        self._software, self._builds_engines = "", False
        self._job: Header = {}
        self._own: Optional[CachedEngine] = None
        self._accepted: Optional[CachedEngine] = None

    def use(self, engine: str, software: str) -> None:
        self._software = software
        self._builds_engines = engine not in ("onnxruntime", "evaluator")

    def run(self, request: Frame) -> Frame:
        self.release()
        self._job, caching = request.header["job"], request.header.get("caching")
        if not caching:
            return self._run_job(request)
        if self._builds_engines:
            answer = self._reuse(request) if caching["reuse"] else None
            answer = answer or self._build(request)
        else:
            answer = self._run_job(request)
            if _is_worth_pairing(answer.header, caching):
                with suppress(OSError):  # a later night then uses the control workload
                    self._own = self._keep_model(request)
        if self._own:
            answer.header["engine_id"] = self._own.id
            answer.header["engine_sha256"] = self._own.record["files"][ENGINE]
        return answer

    def accepted_files(self, engine_id: str) -> Header:
        """What the worker needs to load the accepted engine. Raises `Unsupported` with why not."""
        with suppress(OSError):
            self._accepted = self._accepted or self._engines.open(engine_id)
        if self._accepted is None:
            raise Unsupported("it is no longer in the target's cache")
        record, path = self._accepted.record, self._accepted.path
        if record["fed"] != _fed(self._job):
            raise Unsupported("it takes other inputs")
        return dict(record, engine=path, model=self._job["model"] if self._builds_engines else path)

    def read_engine(self, offset: int) -> Frame:
        """The next bytes of the last job's engine; none at its end."""
        if self._own is None:
            raise LabFault("an engine was asked for that was not kept")
        with open(self._own.path, "rb") as file:
            file.seek(offset)
            return Frame({"kind": "chunk"}, file.read(_CHUNK))

    def release(self) -> None:
        self._own = self._accepted = None
        self._engines.release()

    def _reuse(self, request: Frame) -> Optional[Frame]:
        """None where it must be built. No failure is blamed on a model without a fresh build."""
        kept = None
        with suppress(OSError):
            kept = self._engines.newest(self._build_key(request))
        if kept is None:
            return None
        answer = self._run_job(_with_paths(request, load_engine=kept.path))
        header, built = answer.header, kept.record["built"]
        if header["kind"] != "pass":
            self._engines.remove(kept)
            return None
        header.update({name: built[name] for name in _KNOWN_FROM_BUILDING if built[name]})
        header["notes"] += [note for note in built["notes"] if note not in header["notes"]]
        header.update(costs=dict(built["costs"], **header["costs"]), reused=True)
        self._own = kept
        return answer

    def _build(self, request: Frame) -> Frame:
        caching, timing_key = request.header["caching"], hash_of(self._software)
        save = caching["save"] or caching["reuse"] or caching["pair_from_ms"] is not None
        try:
            staged = self._engines.stage()
            engine, timing_cache = (os.path.join(staged, name) for name in (ENGINE, _TIMING_CACHE))
            timings = self._timing_caches.get(timing_key) if caching["timing_cache"] else None
            if timings:
                with open(timing_cache, "wb") as file:
                    file.write(timings)
        except OSError:
            if caching["save"]:
                raise
            return self._run_job(request)
        paths = {
            "save_engine": engine if save else None,
            "timing_cache": timing_cache if caching["timing_cache"] else None,
        }
        answer = self._run_job(_with_paths(request, **paths))
        header = answer.header
        if header["kind"] == "pass":
            self._keep_timing_cache(timing_key, timing_cache, timings)
            wanted = caching["save"] or caching["reuse"] or _is_worth_pairing(header, caching)
            if wanted and os.path.exists(engine):
                with suppress(OSError):  # the harness says that there is no engine
                    self._own = self._keep_engine(request, staged, header)
        return answer

    def _keep_timing_cache(self, key: str, path: str, before: Optional[bytes]) -> None:
        with suppress(OSError), open(path, "rb") as file:
            timings = file.read(MAX_TIMING_CACHE + 1)
            os.remove(path)
            if len(timings) > MAX_TIMING_CACHE:
                self._timing_caches.remove(key)  # it only ever grows, so it starts again
            elif timings != before:
                self._timing_caches.put(key, timings)

    def _keep_engine(self, request: Frame, staged: str, answer: Header) -> CachedEngine:
        built = {name: answer[name] for name in _KNOWN_FROM_BUILDING}
        built["costs"] = {k: v for k, v in answer["costs"].items() if k != "throughput"}
        built["notes"] = [note for note in answer["notes"] if note.startswith(_BUILD_NOTES)]
        record = dict(self._record(), built=built)
        return self._engines.add(self._build_key(request), staged, [ENGINE], record)

    def _keep_model(self, request: Frame) -> Optional[CachedEngine]:
        """A copy, since the user's file may be rewritten in place."""
        key, model, parts = self._build_key(request), self._job["model"], request.header["parts"]
        kept = self._engines.newest(key)
        if kept or sum(size for _, _, size in parts) > self._space.max_bytes // 2:
            return kept
        hashes = {location: sha256 for location, sha256, _ in [[ENGINE, *parts[0][1:]], *parts[1:]]}
        staged, folder = self._engines.stage(), os.path.dirname(model)
        for name in hashes:
            source = as_bytes(model if name == ENGINE else os.path.join(folder, name))
            self._copy(source, path_inside(staged, name))
        kept = self._engines.add(key, staged, list(hashes), self._record())
        if kept.record["files"] == hashes:
            return kept
        self._engines.remove(kept)  # it was rewritten before it was copied
        return None

    def _copy(self, source: bytes, copy: bytes) -> None:
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        with open(source, "rb") as reader, open(copy, "wb") as writer:
            for block in iter(lambda: reader.read(_CHUNK), b""):
                writer.write(block)
                self._space.heartbeat()

    def _record(self) -> Header:
        job = self._job
        return {"fed": _fed(job), "outputs": job["outputs"], "output_types": job["output_types"]}

    def _build_key(self, request: Frame) -> str:
        job = self._job
        shape_inputs = {each[0] for each in job["inputs"] if may_be_shape_tensor(Input(*each))}
        feeds = unpack_tensors(job["feeds"], request.body) if shape_inputs else []
        values = {feed.name: feed.data.hex() for feed in feeds if feed.name in shape_inputs}
        built_from = [job[name] for name in _BUILT_FROM]
        return hash_of(self._software, request.header["key"], built_from, values)


def _is_worth_pairing(answer: Header, caching: Header) -> bool:
    samples, least = answer.get("samples_ms"), caching["pair_from_ms"]
    return bool(samples and least is not None and median(samples) >= least)


def _fed(job: Header) -> object:
    return sorted(feed[:3] for feed in job["feeds"])


def _with_paths(request: Frame, **paths: Optional[str]) -> Frame:
    return Frame(dict(request.header, job=dict(request.header["job"], **paths)), request.body)
