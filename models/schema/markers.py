"""The words that stand for a gap, and for true and false. All are compared in lower case."""

GAPS = frozenset(
    {"", "?", "??", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)"}
    | {"\\n", "none", "nil", "missing", "n.d.", ".", "..", "...", "…", "-", "--", "---", "\u2013", "—", ":"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)

BOOLEAN_PAIRS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("0", "1"))
TRUTH = {word: float(truth) for pair in BOOLEAN_PAIRS for truth, word in enumerate(pair)}
