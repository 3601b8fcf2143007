from google.protobuf import empty_pb2 as _empty_pb2
from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Form(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FORM_AS_INPUTS: _ClassVar[Form]
    FORM_TENSOR: _ClassVar[Form]
    FORM_ARROW: _ClassVar[Form]
    FORM_ROWS: _ClassVar[Form]
    FORM_FILES: _ClassVar[Form]
    FORM_COLUMNS: _ClassVar[Form]
FORM_AS_INPUTS: Form
FORM_TENSOR: Form
FORM_ARROW: Form
FORM_ROWS: Form
FORM_FILES: Form
FORM_COLUMNS: Form

class Tensor(_message.Message):
    __slots__ = ("dtype", "shape", "data")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    dtype: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    def __init__(self, dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ...) -> None: ...

class Rows(_message.Message):
    __slots__ = ("rows",)
    ROWS_FIELD_NUMBER: _ClassVar[int]
    rows: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Struct]
    def __init__(self, rows: _Optional[_Iterable[_Union[_struct_pb2.Struct, _Mapping]]] = ...) -> None: ...

class Columns(_message.Message):
    __slots__ = ("columns",)
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    columns: _containers.RepeatedCompositeFieldContainer[Cells]
    def __init__(self, columns: _Optional[_Iterable[_Union[Cells, _Mapping]]] = ...) -> None: ...

class Cells(_message.Message):
    __slots__ = ("name", "numbers", "texts", "booleans")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    BOOLEANS_FIELD_NUMBER: _ClassVar[int]
    name: str
    numbers: _containers.RepeatedScalarFieldContainer[float]
    texts: _containers.RepeatedScalarFieldContainer[str]
    booleans: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, name: _Optional[str] = ..., numbers: _Optional[_Iterable[float]] = ..., texts: _Optional[_Iterable[str]] = ..., booleans: _Optional[_Iterable[bool]] = ...) -> None: ...

class Files(_message.Message):
    __slots__ = ("files",)
    FILES_FIELD_NUMBER: _ClassVar[int]
    files: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, files: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Data(_message.Message):
    __slots__ = ("tensor", "arrow", "rows", "files", "columns")
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    ARROW_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    tensor: Tensor
    arrow: bytes
    rows: Rows
    files: Files
    columns: Columns
    def __init__(self, tensor: _Optional[_Union[Tensor, _Mapping]] = ..., arrow: _Optional[bytes] = ..., rows: _Optional[_Union[Rows, _Mapping]] = ..., files: _Optional[_Union[Files, _Mapping]] = ..., columns: _Optional[_Union[Columns, _Mapping]] = ...) -> None: ...

class Request(_message.Message):
    __slots__ = ("model", "inputs", "id", "form", "keep", "explain", "soft", "only_missing", "count", "seed", "condition", "codes", "skip", "smooth", "gaps", "given", "k")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    FORM_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    SOFT_FIELD_NUMBER: _ClassVar[int]
    ONLY_MISSING_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    CONDITION_FIELD_NUMBER: _ClassVar[int]
    CODES_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    SMOOTH_FIELD_NUMBER: _ClassVar[int]
    GAPS_FIELD_NUMBER: _ClassVar[int]
    GIVEN_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    model: str
    inputs: Data
    id: str
    form: Form
    keep: _containers.RepeatedScalarFieldContainer[str]
    explain: bool
    soft: bool
    only_missing: bool
    count: int
    seed: int
    condition: str
    codes: Tensor
    skip: int
    smooth: bool
    gaps: bool
    given: _struct_pb2.Struct
    k: int
    def __init__(self, model: _Optional[str] = ..., inputs: _Optional[_Union[Data, _Mapping]] = ..., id: _Optional[str] = ..., form: _Optional[_Union[Form, str]] = ..., keep: _Optional[_Iterable[str]] = ..., explain: _Optional[bool] = ..., soft: _Optional[bool] = ..., only_missing: _Optional[bool] = ..., count: _Optional[int] = ..., seed: _Optional[int] = ..., condition: _Optional[str] = ..., codes: _Optional[_Union[Tensor, _Mapping]] = ..., skip: _Optional[int] = ..., smooth: _Optional[bool] = ..., gaps: _Optional[bool] = ..., given: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., k: _Optional[int] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("model", "version", "id", "warnings", "error", "codes", "outputs", "errors", "anomaly_scores", "column_errors", "clusters", "distances", "memberships", "nodes", "kept", "predictions", "probabilities", "targets", "changed", "reasons", "anomaly_maps", "confidence", "ids", "kept_order")
    class KeptEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _struct_pb2.ListValue
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_struct_pb2.ListValue, _Mapping]] = ...) -> None: ...
    class ProbabilitiesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    CODES_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    ANOMALY_SCORES_FIELD_NUMBER: _ClassVar[int]
    COLUMN_ERRORS_FIELD_NUMBER: _ClassVar[int]
    CLUSTERS_FIELD_NUMBER: _ClassVar[int]
    DISTANCES_FIELD_NUMBER: _ClassVar[int]
    MEMBERSHIPS_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    ANOMALY_MAPS_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    KEPT_ORDER_FIELD_NUMBER: _ClassVar[int]
    model: str
    version: int
    id: str
    warnings: _containers.RepeatedScalarFieldContainer[str]
    error: Error
    codes: Tensor
    outputs: Data
    errors: Tensor
    anomaly_scores: Tensor
    column_errors: Tensor
    clusters: Tensor
    distances: Tensor
    memberships: Tensor
    nodes: Tensor
    kept: _containers.MessageMap[str, _struct_pb2.ListValue]
    predictions: Data
    probabilities: _containers.MessageMap[str, Tensor]
    targets: _containers.RepeatedCompositeFieldContainer[Target]
    changed: _containers.RepeatedCompositeFieldContainer[Names]
    reasons: _containers.RepeatedCompositeFieldContainer[Reasons]
    anomaly_maps: Tensor
    confidence: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Struct]
    ids: _containers.RepeatedCompositeFieldContainer[Ids]
    kept_order: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, model: _Optional[str] = ..., version: _Optional[int] = ..., id: _Optional[str] = ..., warnings: _Optional[_Iterable[str]] = ..., error: _Optional[_Union[Error, _Mapping]] = ..., codes: _Optional[_Union[Tensor, _Mapping]] = ..., outputs: _Optional[_Union[Data, _Mapping]] = ..., errors: _Optional[_Union[Tensor, _Mapping]] = ..., anomaly_scores: _Optional[_Union[Tensor, _Mapping]] = ..., column_errors: _Optional[_Union[Tensor, _Mapping]] = ..., clusters: _Optional[_Union[Tensor, _Mapping]] = ..., distances: _Optional[_Union[Tensor, _Mapping]] = ..., memberships: _Optional[_Union[Tensor, _Mapping]] = ..., nodes: _Optional[_Union[Tensor, _Mapping]] = ..., kept: _Optional[_Mapping[str, _struct_pb2.ListValue]] = ..., predictions: _Optional[_Union[Data, _Mapping]] = ..., probabilities: _Optional[_Mapping[str, Tensor]] = ..., targets: _Optional[_Iterable[_Union[Target, _Mapping]]] = ..., changed: _Optional[_Iterable[_Union[Names, _Mapping]]] = ..., reasons: _Optional[_Iterable[_Union[Reasons, _Mapping]]] = ..., anomaly_maps: _Optional[_Union[Tensor, _Mapping]] = ..., confidence: _Optional[_Iterable[_Union[_struct_pb2.Struct, _Mapping]]] = ..., ids: _Optional[_Iterable[_Union[Ids, _Mapping]]] = ..., kept_order: _Optional[_Iterable[str]] = ...) -> None: ...

class Ids(_message.Message):
    __slots__ = ("numbers", "texts")
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    numbers: _containers.RepeatedScalarFieldContainer[int]
    texts: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, numbers: _Optional[_Iterable[int]] = ..., texts: _Optional[_Iterable[str]] = ...) -> None: ...

class Reasons(_message.Message):
    __slots__ = ("reasons",)
    REASONS_FIELD_NUMBER: _ClassVar[int]
    reasons: _containers.RepeatedCompositeFieldContainer[Reason]
    def __init__(self, reasons: _Optional[_Iterable[_Union[Reason, _Mapping]]] = ...) -> None: ...

class Reason(_message.Message):
    __slots__ = ("column", "value", "expected", "rule")
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    column: str
    value: _struct_pb2.Value
    expected: _struct_pb2.Value
    rule: str
    def __init__(self, column: _Optional[str] = ..., value: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., expected: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., rule: _Optional[str] = ...) -> None: ...

class Names(_message.Message):
    __slots__ = ("names",)
    NAMES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, names: _Optional[_Iterable[str]] = ...) -> None: ...

class Target(_message.Message):
    __slots__ = ("column", "classes")
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    column: str
    classes: _struct_pb2.ListValue
    def __init__(self, column: _Optional[str] = ..., classes: _Optional[_Union[_struct_pb2.ListValue, _Mapping]] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("message", "code", "status")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    message: str
    code: str
    status: str
    def __init__(self, message: _Optional[str] = ..., code: _Optional[str] = ..., status: _Optional[str] = ...) -> None: ...

class ModelRequest(_message.Message):
    __slots__ = ("name", "from_version")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FROM_VERSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    from_version: int
    def __init__(self, name: _Optional[str] = ..., from_version: _Optional[int] = ...) -> None: ...

class PromoteRequest(_message.Message):
    __slots__ = ("name", "version")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: int
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class Column(_message.Message):
    __slots__ = ("name", "kind")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: str
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[str] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("name", "version", "promoted", "versions", "method", "operations", "created", "error", "columns", "schema", "options", "metrics", "rules")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    PROMOTED_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: int
    promoted: bool
    versions: _containers.RepeatedScalarFieldContainer[int]
    method: str
    operations: _containers.RepeatedScalarFieldContainer[str]
    created: str
    error: str
    columns: _containers.RepeatedCompositeFieldContainer[Column]
    schema: _struct_pb2.Struct
    options: _struct_pb2.Struct
    metrics: _struct_pb2.Struct
    rules: _containers.RepeatedCompositeFieldContainer[Rule]
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ..., promoted: _Optional[bool] = ..., versions: _Optional[_Iterable[int]] = ..., method: _Optional[str] = ..., operations: _Optional[_Iterable[str]] = ..., created: _Optional[str] = ..., error: _Optional[str] = ..., columns: _Optional[_Iterable[_Union[Column, _Mapping]]] = ..., schema: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., options: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., metrics: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., rules: _Optional[_Iterable[_Union[Rule, _Mapping]]] = ...) -> None: ...

class Rule(_message.Message):
    __slots__ = ("text", "share", "columns")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    text: str
    share: float
    columns: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, text: _Optional[str] = ..., share: _Optional[float] = ..., columns: _Optional[_Iterable[str]] = ...) -> None: ...

class Models(_message.Message):
    __slots__ = ("models", "training")
    MODELS_FIELD_NUMBER: _ClassVar[int]
    TRAINING_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[Model]
    training: _containers.RepeatedCompositeFieldContainer[FirstTraining]
    def __init__(self, models: _Optional[_Iterable[_Union[Model, _Mapping]]] = ..., training: _Optional[_Iterable[_Union[FirstTraining, _Mapping]]] = ...) -> None: ...

class FirstTraining(_message.Message):
    __slots__ = ("name", "job", "status")
    NAME_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    name: str
    job: str
    status: str
    def __init__(self, name: _Optional[str] = ..., job: _Optional[str] = ..., status: _Optional[str] = ...) -> None: ...

class IdRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class DatasetPiece(_message.Message):
    __slots__ = ("data",)
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    def __init__(self, data: _Optional[bytes] = ...) -> None: ...

class Dataset(_message.Message):
    __slots__ = ("id", "schema")
    ID_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    id: str
    schema: _struct_pb2.Struct
    def __init__(self, id: _Optional[str] = ..., schema: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ...) -> None: ...

class JobRequest(_message.Message):
    __slots__ = ("model", "dataset", "method", "options", "settings", "idempotency_key")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    model: str
    dataset: str
    method: str
    options: _struct_pb2.Struct
    settings: _struct_pb2.Struct
    idempotency_key: str
    def __init__(self, model: _Optional[str] = ..., dataset: _Optional[str] = ..., method: _Optional[str] = ..., options: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., settings: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("id", "model", "status", "progress", "stage", "version", "promoted", "reason", "error", "rules", "refused")
    ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    PROMOTED_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    id: str
    model: str
    status: str
    progress: float
    stage: str
    version: int
    promoted: bool
    reason: str
    error: str
    rules: _containers.RepeatedCompositeFieldContainer[Rule]
    refused: bool
    def __init__(self, id: _Optional[str] = ..., model: _Optional[str] = ..., status: _Optional[str] = ..., progress: _Optional[float] = ..., stage: _Optional[str] = ..., version: _Optional[int] = ..., promoted: _Optional[bool] = ..., reason: _Optional[str] = ..., error: _Optional[str] = ..., rules: _Optional[_Iterable[_Union[Rule, _Mapping]]] = ..., refused: _Optional[bool] = ...) -> None: ...

class JobsRequest(_message.Message):
    __slots__ = ("before",)
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    before: str
    def __init__(self, before: _Optional[str] = ...) -> None: ...

class Jobs(_message.Message):
    __slots__ = ("jobs", "next")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    next: str
    def __init__(self, jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ..., next: _Optional[str] = ...) -> None: ...
