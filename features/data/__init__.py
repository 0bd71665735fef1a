"""Questions: their file formats, the benchmarks, splits and near-duplicates."""
