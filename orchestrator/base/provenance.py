"""The keys of provenance that an export writes, and that the history and the reports read."""

REWRITES, NO_REWRITES = "weight_rewrites", "none"
"""What a tensor model's export did to its weights, such as `folded`. Earlier releases did nothing."""
FLOAT_WEIGHTS = "float_weights"
"""The share of a quantized export's weights that stays in float, such as `3%`."""
ROUTE, TUNED = "route", "tuned"
"""How an LLM was exported: `tuned`, or `general` and any remark. Earlier releases had only the first."""
